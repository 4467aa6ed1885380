/* Folded stacks, for flame graphs: a line for each path of calls, with the time spent there. */
#include "base/memory.h"
#include "export/exporter.h"
#include "export/names.h"
#include "export/profile/call_tree.h"

#include <inttypes.h>

struct folded {
    struct exporter exporter;
    const struct export_settings *settings;
    struct stream *stream;
    struct call_tree tree;
};

/* A semicolon would end the frame. */
static void append_frame(struct buffer *out, const struct buffer *name)
{
    for (size_t i = 0; i < name->size; i++)
        if (name->bytes[i] == ';')
            buffer_text(out, "\\x3b");
        else
            buffer_u8(out, name->bytes[i]);
}

/* The format has no comments, so a caveat is a stack that took no time. */
static void put_caveat(struct buffer *out, const char *caveat)
{
    struct buffer name = {0};
    name_append(&name, caveat, NAME_LIMIT);
    buffer_text(out, "[backtrail: ");
    append_frame(out, &name);
    buffer_text(out, "] 0\n");
    buffer_free(&name);
}

/* Returns how many lines. */
static uint64_t put_stacks(struct stream *stream, const struct call_tree *tree)
{
    struct buffer path = {0}, name = {0};
    size_t path_sizes[CALL_TREE_MAX_DEPTH + 2] = {0}; /* by depth */
    uint64_t lines = 0;
    for (uint32_t id = call_tree_next(tree, 0); id; id = call_tree_next(tree, id)) {
        const struct call_node *node = &tree->nodes.items[id];
        if (node->kind != NODE_CALL && node->kind != NODE_GAP)
            continue;
        path.size = path_sizes[node->depth - 1];
        name.size = 0;
        call_tree_append_name(&name, tree, node);
        buffer_text(&path, path.size ? ";" : "");
        append_frame(&path, &name);
        path_sizes[node->depth] = path.size;
        if (!node->self && node->kind != NODE_GAP)
            continue;
        buffer_append(&stream->chunk, path.bytes, path.size);
        buffer_printf(&stream->chunk, " %" PRIu64 "\n", node->self);
        stream_flush_if_full(stream);
        lines++;
    }
    buffer_free(&path);
    buffer_free(&name);
    return lines;
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct call_tree *tree = &((struct folded *)sink)->tree;
    tree->sink.events(&tree->sink, events, count);
}

static bool finish(struct exporter *exporter, struct buffer *summary, struct error *error)
{
    (void)error;
    struct folded *folded = (struct folded *)exporter;
    call_tree_finish(&folded->tree, folded->settings->plan->until);
    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(folded->settings, i)); i++)
        put_caveat(&folded->stream->chunk, caveat);
    if (folded->tree.is_flattened)
        put_caveat(&folded->stream->chunk, call_tree_flattened_caveat);
    buffer_text(summary, counted(put_stacks(folded->stream, &folded->tree), "stack").text);
    call_tree_free(&folded->tree);
    free(folded);
    return true;
}

struct exporter *folded_exporter(const struct export_settings *settings, struct stream *stream)
{
    struct folded *folded = xcalloc(1, sizeof *folded);
    folded->exporter = (struct exporter){{take_events}, finish};
    folded->settings = settings;
    folded->stream = stream;
    call_tree_init(&folded->tree, settings->timeline,
                   (struct call_tree_options){.merges_tracks = true});
    return &folded->exporter;
}
