/* The profile format of `go tool pprof`: a sample for each path of calls on each track. */
#include "base/memory.h"
#include "export/exporter.h"
#include "export/names.h"
#include "export/profile/node_name.h"
#include "export/profile/pprof_fields.h"
#include "query/calls/call_tree.h"

#include <inttypes.h>

struct pprof {
    const struct export_settings *settings;
    struct stream *stream;
    const struct call_tree *tree;
    struct string_table strings;
    struct buffer text;
    struct map locations; /* by what a node is */
    uint64_t sample_count;
};

/* The string for `pprof->text`, which is emptied. */
static uint32_t take_text(struct pprof *pprof)
{
    uint32_t id = string_table_intern(&pprof->strings, buffer_string(&pprof->text));
    pprof->text.size = 0;
    return id;
}

static uint32_t string_of(struct pprof *pprof, const char *text)
{
    name_append(&pprof->text, text, NAME_LIMIT);
    return take_text(pprof);
}

/* A function and its one location share an id. */
static uint32_t location_of(struct pprof *pprof, const struct call_node *node)
{
    uint64_t kind = (uint64_t)node->kind << 8 | node->detail;
    uint32_t id = (uint32_t)map_get(&pprof->locations, node->what, kind);
    if (id)
        return id;
    id = (uint32_t)pprof->locations.count + 1;
    map_set(&pprof->locations, node->what, kind, id);
    struct source_frame source = {.file = ""};
    if (node->kind == NODE_CALL)
        source = function_source(functions_get(pprof->tree->timeline->functions, node->what));

    struct buffer *out = &pprof->stream->chunk;
    node_name_append(&pprof->text, pprof->tree, node);
    uint32_t name = take_text(pprof);
    pprof_put_function(out, id, name, string_of(pprof, source.file), source.line);
    pprof_put_location(out, id, id, source.line);
    return id;
}

static void put_label(struct pprof *pprof, struct buffer *out, const char *key)
{
    uint32_t text = take_text(pprof);
    pprof_put_pair(out, SAMPLE_LABEL, string_of(pprof, key), text);
}

static void make_labels(struct pprof *pprof, struct buffer *out, uint32_t id)
{
    const struct track *track = &pprof->tree->timeline->tracks.items[id];
    buffer_printf(&pprof->text, "%" PRIu64, track->id);
    put_label(pprof, out, track_kind_name(track->kind));
    buffer_printf(&pprof->text, "%d", track->pid);
    put_label(pprof, out, "process");
    if (track_is_scheduled(track)) {
        buffer_text(&pprof->text, certainty_name(track->identity));
        put_label(pprof, out, "identity");
    }
}

static void put_sample(struct pprof *pprof, uint32_t id, const uint32_t *locations,
                       const struct buffer *labels)
{
    const struct call_node *nodes = pprof->tree->nodes.items, *node = &nodes[id];
    uint64_t waiting = 0;
    for (uint32_t child = node->first_child; child; child = nodes[child].next_sibling)
        waiting += nodes[child].kind == NODE_AWAY ? nodes[child].self : 0;

    struct buffer *out = &pprof->stream->chunk;
    size_t sample = protobuf_begin(out, PROFILE_SAMPLE);
    size_t list = protobuf_begin(out, SAMPLE_LOCATIONS);
    for (; nodes[id].kind != NODE_TRACK; id = nodes[id].parent)
        buffer_varint(out, locations[id]);
    protobuf_end(out, list);
    list = protobuf_begin(out, SAMPLE_VALUES);
    buffer_varint(out, node->kind == NODE_CALL ? node->count : 0);
    buffer_varint(out, node->instructions);
    buffer_varint(out, node->self);
    buffer_varint(out, waiting);
    protobuf_end(out, list);
    buffer_append(out, labels->bytes, labels->size);
    protobuf_end(out, sample);
    stream_flush_if_full(pprof->stream);
    pprof->sample_count++;
}

static void put_samples(struct pprof *pprof)
{
    const struct call_tree *tree = pprof->tree;
    uint32_t *locations = xcalloc(tree->nodes.count, sizeof *locations);
    uint32_t *tracks = xcalloc(tree->nodes.count, sizeof *tracks);
    struct buffer *labels = xcalloc(tree->timeline->tracks.count, sizeof *labels);
    for (uint32_t id = 1; id < tree->nodes.count; id++) {
        const struct call_node *node = &tree->nodes.items[id];
        tracks[id] = node->kind == NODE_TRACK ? node->what : tracks[node->parent];
        if (node->kind == NODE_TRACK)
            make_labels(pprof, &labels[node->what], node->what);
        if (node->kind != NODE_CALL && node->kind != NODE_GAP)
            continue;
        locations[id] = location_of(pprof, node);
        put_sample(pprof, id, locations, &labels[tracks[id]]);
    }
    for (size_t i = 0; i < tree->timeline->tracks.count; i++)
        buffer_free(&labels[i]);
    free(labels);
    free(tracks);
    free(locations);
}

static void put_sample_type(struct pprof *pprof, const char *name, const char *unit)
{
    uint32_t name_id = string_of(pprof, name);
    pprof_put_pair(&pprof->stream->chunk, PROFILE_SAMPLE_TYPE, name_id, string_of(pprof, unit));
}

static void put_description(struct pprof *pprof)
{
    struct buffer *out = &pprof->stream->chunk;
    enum trace_clock clock = pprof->tree->timeline->recording->clock;
    const char *unit = clock == TRACE_CLOCK_NS ? "nanoseconds" : clock_name(clock);
    put_sample_type(pprof, "calls", "count");
    put_sample_type(pprof, "instructions", "count");
    bool counts = pprof->tree->timeline->counted_event;
    const char *cost = counts ? cost_unit(pprof->tree->timeline) : "time";
    put_sample_type(pprof, cost, counts ? "count" : unit);
    put_sample_type(pprof, "waiting", unit);
    protobuf_number(out, PROFILE_DEFAULT_TYPE, string_of(pprof, cost));
    uint64_t date =
        recording_date(pprof->settings->timeline->recording, pprof->settings->plan->from);
    if (date)
        protobuf_number(out, PROFILE_DATE, date);
    if (clock == TRACE_CLOCK_NS)
        protobuf_number(out, PROFILE_DURATION,
                        pprof->settings->plan->until - pprof->settings->plan->from);

    pprof_put_mapping(out);

    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(pprof->settings, i)); i++)
        protobuf_number(out, PROFILE_COMMENT, string_of(pprof, caveat));
    if (pprof->tree->is_flattened)
        protobuf_number(out, PROFILE_COMMENT, string_of(pprof, call_tree_flattened_caveat));
}

void pprof_write(const struct export_settings *settings, const struct call_tree *tree,
                 struct stream *stream, struct buffer *summary)
{
    struct pprof pprof = {settings, stream, .tree = tree};
    put_description(&pprof);
    put_samples(&pprof);
    for (uint32_t id = 0; id <= pprof.strings.texts.count; id++)
        protobuf_text(&stream->chunk, PROFILE_STRING, string_table_text(&pprof.strings, id));
    buffer_text(summary, counted(pprof.sample_count, "stack").text);
    string_table_free(&pprof.strings);
    buffer_free(&pprof.text);
    map_free(&pprof.locations);
}
