/* A profile for `go build -pgo`. Go reads only the last call of each sample's stack: its caller,
 * the line there, and its callee. So each such edge gets one sample, whose weight is the
 * instructions that ran in the callee itself, as a CPU profile would have them. Those of a function
 * that was really called are shared among its call sites by their numbers of calls. */
#include "base/memory.h"
#include "export/exporter.h"
#include "export/names.h"
#include "export/profile/pprof_fields.h"
#include "image/go/go_image.h"
#include "query/code/code_counts.h"

enum {
    MAX_INLINED = 64
};

struct edge {
    uint32_t callee, caller; /* locations */
    uint64_t weight;
};

struct pgo {
    struct buffer *out;
    const struct go_image *go;
    struct string_table strings;
    struct map functions, locations, edge_places;
    VECTOR(struct edge) edges;
    struct map own_instructions, calls; /* by the address of a function */
};

static uint32_t location_of(struct pgo *pgo, const struct source_frame *frame, uint32_t line)
{
    uint32_t name = string_table_intern(&pgo->strings, frame->function);
    uint64_t function = map_get(&pgo->functions, name, frame->start_line);
    if (!function) {
        map_set(&pgo->functions, name, frame->start_line, function = pgo->functions.count + 1);
        pprof_put_function(pgo->out, function, name,
                           string_table_intern(&pgo->strings, frame->file), frame->start_line);
    }
    uint64_t location = map_get(&pgo->locations, function, line);
    if (!location) {
        map_set(&pgo->locations, function, line, location = pgo->locations.count + 1);
        pprof_put_location(pgo->out, location, function, line);
    }
    return (uint32_t)location;
}

static void add_edge(struct pgo *pgo, const struct source_frame *callee,
                     const struct source_frame *caller, uint64_t weight)
{
    struct edge edge = {.callee = location_of(pgo, callee, callee->start_line)};
    edge.caller = location_of(pgo, caller, caller->line);
    size_t place = map_get(&pgo->edge_places, edge.callee, edge.caller);
    if (!place) {
        vector_push(&pgo->edges, edge);
        map_set(&pgo->edge_places, edge.callee, edge.caller, place = pgo->edges.count);
    }
    pgo->edges.items[place - 1].weight += weight;
}

static void add_to(struct map *map, uint64_t key, uint64_t more)
{
    map_set(map, key, 0, map_get(map, key, 0) + more);
}

static void add_instruction(void *context, uint64_t address, uint64_t count)
{
    struct pgo *pgo = context;
    struct source_frame frames[2];
    size_t depth = go_image_frames_at(pgo->go, address, frames, COUNT_OF(frames));
    if (depth == 2)
        add_edge(pgo, &frames[0], &frames[1], count);
    else if (depth)
        add_to(&pgo->own_instructions, go_image_function_at(pgo->go, address)->start, count);
}

static void add_call(struct pgo *pgo, const struct call_count *call)
{
    struct source_frame caller, callee[MAX_INLINED];
    size_t depth = go_image_frames_at(pgo->go, call->callee, callee, COUNT_OF(callee));
    double share = (double)call->count / (double)map_get(&pgo->calls, call->callee, 0);
    uint64_t weight = (uint64_t)(share * (double)map_get(&pgo->own_instructions, call->callee, 0));
    if (weight && depth && go_image_frames_at(pgo->go, call->address, &caller, 1))
        add_edge(pgo, &callee[depth - 1], &caller, weight);
}

static void add_image(struct pgo *pgo, const struct image_counts *counts)
{
    image_counts_each_instruction(counts, add_instruction, pgo);
    VECTOR_EACH (call, &counts->calls)
        if (call->callee_image == counts->image)
            add_to(&pgo->calls, call->callee, call->count);
    VECTOR_EACH (call, &counts->calls)
        if (call->callee_image == counts->image)
            add_call(pgo, call);
    map_free(&pgo->own_instructions);
    map_free(&pgo->calls);
}

static void put_sample(struct buffer *out, const struct edge *edge)
{
    size_t sample = protobuf_begin(out, PROFILE_SAMPLE);
    protobuf_number(out, SAMPLE_LOCATIONS, edge->callee);
    protobuf_number(out, SAMPLE_LOCATIONS, edge->caller);
    protobuf_number(out, SAMPLE_VALUES, edge->weight);
    protobuf_end(out, sample);
}

void pgo_write(const struct export_settings *settings, const struct code_counts *counts,
               struct stream *stream, struct buffer *summary)
{
    struct pgo pgo = {.out = &stream->chunk};
    uint32_t type = string_table_intern(&pgo.strings, "samples");
    pprof_put_pair(pgo.out, PROFILE_SAMPLE_TYPE, type, string_table_intern(&pgo.strings, "count"));
    pprof_put_mapping(pgo.out);
    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(settings, i)); i++)
        protobuf_number(pgo.out, PROFILE_COMMENT, string_table_intern(&pgo.strings, caveat));
    VECTOR_EACH (image, &counts->images)
        if ((pgo.go = image_go(image->image)) && go_image_version(pgo.go) >= 20)
            add_image(&pgo, image);
    VECTOR_EACH (edge, &pgo.edges)
        put_sample(pgo.out, edge);
    for (uint32_t id = 0; id <= pgo.strings.texts.count; id++)
        protobuf_text(pgo.out, PROFILE_STRING, string_table_text(&pgo.strings, id));
    if (!pgo.edges.count)
        warnings_add(settings->warnings, "for clang, write a .prof file",
                     "no code of Go 1.20 or later ran, so the PGO profile is empty");
    buffer_text(summary, counted(pgo.edges.count, "call edge").text);
    string_table_free(&pgo.strings);
    map_free(&pgo.functions);
    map_free(&pgo.locations);
    map_free(&pgo.edge_places);
    vector_free(&pgo.edges);
}
