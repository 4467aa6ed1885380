#include "query/calls/state_tree.h"

#include "base/memory.h"

const char state_tree_caveat[] = "a Go trace shows where goroutines stop, and not where they run: "
                                 "running time without a CPU sample is under [running]";

struct traced {
    uint32_t stack;   /* where it last stopped */
    uint64_t running; /* the length of its present state, if it runs */
    VECTOR(uint32_t) samples;
};

struct filler {
    struct timeline_sink sink;
    struct call_tree *tree;
    struct traced *tracks;
    uint32_t sample_name;
    VECTOR(uint32_t) path;
    struct map nodes; /* by track and stack */
};

static uint32_t node_named(struct call_tree *tree, uint32_t parent, const char *name)
{
    uint32_t function = functions_of_name(tree->timeline->functions, *name ? name : "[unknown]");
    return call_tree_add(tree,
                         (struct call_node){.parent = parent, .what = function, .kind = NODE_CALL});
}

/* With no stack, it is that of the start function. */
static uint32_t node_at(struct filler *filler, uint32_t track, uint32_t stack)
{
    struct call_tree *tree = filler->tree;
    const struct timeline *timeline = tree->timeline;
    uint32_t id = (uint32_t)map_get(&filler->nodes, track, stack);
    if (id)
        return id;
    id = call_tree_add(tree, (struct call_node){.kind = NODE_TRACK,
                                                .what = tree->options.merges_tracks ? 0 : track});
    if (!stack)
        id = node_named(tree, id,
                        string_table_text(&timeline->strings, timeline->tracks.items[track].name));
    for (uint32_t outer = stack; outer; outer = stack_table_node(&timeline->stacks, outer)->caller)
        vector_push(&filler->path, outer);
    while (filler->path.count) {
        uint32_t frame = filler->path.items[--filler->path.count];
        id = call_tree_add(
            tree, (struct call_node){.parent = id,
                                     .what = stack_table_node(&timeline->stacks, frame)->function,
                                     .kind = NODE_CALL,
                                     .position.place = tree->options.has_positions ? frame : 0});
    }
    map_set(&filler->nodes, track, stack, id);
    return id;
}

static void book(struct call_tree *tree, uint32_t node, uint64_t time)
{
    tree->nodes.items[node].self += time;
}

static void end_running(struct filler *filler, uint32_t track)
{
    struct traced *traced = &filler->tracks[track];
    for (; traced->samples.count; traced->samples.count--) {
        uint64_t share = traced->running / traced->samples.count;
        book(filler->tree, node_at(filler, track, *vector_last(&traced->samples)), share);
        traced->running -= share;
    }
    if (traced->running)
        book(filler->tree, node_named(filler->tree, node_at(filler, track, 0), "[running]"),
             traced->running);
    traced->running = 0;
}

static void add_state(struct filler *filler, const struct timeline_event *event)
{
    struct traced *traced = &filler->tracks[event->track];
    enum activity activity = activity_after(event);
    end_running(filler, event->track);
    if (event->kind == TIMELINE_GO_BLOCK || event->kind == TIMELINE_GO_STOP ||
        event->kind == TIMELINE_GO_SYSCALL)
        traced->stack = event->stack;
    if (activity == ACTIVITY_RUNNING)
        traced->running = event->duration;
    if (activity == ACTIVITY_RUNNING || activity == ACTIVITY_NONE || !event->duration)
        return;
    uint32_t node = node_at(filler, event->track, traced->stack);
    if (activity != ACTIVITY_SYSCALL)
        node = call_tree_add(
            filler->tree, (struct call_node){.parent = node,
                                             .what = activity == ACTIVITY_WAITING ? event->name : 0,
                                             .kind = NODE_AWAY,
                                             .detail = activity});
    book(filler->tree, node, event->duration);
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct filler *filler = (struct filler *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        struct traced *traced = &filler->tracks[event->track];
        if (!filler->tree->plan->selected[event->track])
            continue;
        if (is_goroutine_state(event))
            add_state(filler, event);
        else if (event->kind == TIMELINE_NOTE && event->name == filler->sample_name &&
                 event->stack && traced->running)
            vector_push(&traced->samples, event->stack);
    }
}

void state_tree_fill(struct call_tree *tree, const struct query *query)
{
    const struct timeline *timeline = query->timeline;
    struct filler filler = {{take_events},
                            tree,
                            xcalloc(timeline->tracks.count, sizeof *filler.tracks),
                            .sample_name =
                                string_table_find(&timeline->strings, TIMELINE_CPU_SAMPLE)};
    query_play_states(query, &filler.sink);
    for (uint32_t track = 0; track < timeline->tracks.count; track++) {
        end_running(&filler, track);
        vector_free(&filler.tracks[track].samples);
    }
    free(filler.tracks);
    vector_free(&filler.path);
    map_free(&filler.nodes);
}
