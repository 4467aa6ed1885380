#include "export/profile/call_tree.h"

#include "base/memory.h"
#include "export/names.h"

const char call_tree_flattened_caveat[] = "calls more than 512 deep are shown at that depth";

struct open_call {
    uint32_t function;
    uint32_t node; /* 0 while the track is not being recorded */
};

struct track_walk {
    VECTOR(struct open_call) calls;
    uint32_t root; /* 0 while the track is not being recorded */
    uint32_t away; /* the node of the state that keeps it off its thread, or 0 */
    uint64_t time, instructions;
    size_t last_depth;   /* recording stops when the stack is shorter than this */
    uint32_t wait_stack; /* where it last waited */
    uint32_t home_stack; /* recording stops when it waits here */
    uint32_t host;       /* the thread that it is on */
    uint32_t guest;      /* the goroutine on this thread, which has the time instead */
    size_t guest_depth;  /* unless the thread has since gone deeper than this */
};

static uint32_t add_node(struct call_tree *tree, struct call_node node)
{
    uint32_t id = (uint32_t)tree->nodes.count;
    struct call_node *parent = &tree->nodes.items[node.parent];
    if (parent->last_child)
        tree->nodes.items[parent->last_child].next_sibling = id;
    else
        parent->first_child = id;
    parent->last_child = id;
    node.depth = node.parent ? parent->depth + 1 : 0;
    vector_push(&tree->nodes, node);
    return id;
}

static uint32_t child(struct call_tree *tree, uint32_t parent, enum node_kind kind, uint8_t detail,
                      uint32_t what)
{
    uint32_t max_depth = CALL_TREE_MAX_DEPTH + (kind != NODE_CALL);
    while (tree->nodes.items[parent].depth >= max_depth) {
        parent = tree->nodes.items[parent].parent;
        tree->is_flattened = true;
    }
    uint64_t key = (uint64_t)what << 16 | kind << 8 | detail;
    uint32_t id = (uint32_t)map_get(&tree->children, parent, key);
    if (id)
        return id;
    id = add_node(
        tree, (struct call_node){.parent = parent, .what = what, .kind = kind, .detail = detail});
    if (!tree->options.keeps_repeats)
        map_set(&tree->children, parent, key, id);
    return id;
}

static inline uint32_t innermost(const struct track_walk *walk)
{
    uint32_t node = walk->calls.count ? vector_last(&walk->calls)->node : 0;
    return node ? node : walk->root;
}

/* Books the time since the track's last event. */
static inline void pass_time(struct call_tree *tree, struct track_walk *walk, uint64_t time)
{
    if (time <= walk->time || tree->weighs_samples)
        return;
    bool is_lent = walk->guest && walk->calls.count <= walk->guest_depth;
    if (walk->root && !is_lent)
        tree->nodes.items[walk->away ? walk->away : innermost(walk)].self += time - walk->time;
    walk->time = time;
}

static inline void pass_instructions(struct call_tree *tree, struct track_walk *walk,
                                     const struct timeline_event *event)
{
    if (event->value <= walk->instructions)
        return;
    if (walk->root && !(event->flags & TIMELINE_UNSEEN_ENTRY)) {
        struct call_node *node = &tree->nodes.items[innermost(walk)];
        *(tree->weighs_samples ? &node->self : &node->instructions) +=
            event->value - walk->instructions;
    }
    walk->instructions = event->value;
}

static void stop_recording(struct track_walk *walk)
{
    walk->root = walk->away = walk->home_stack = 0;
    walk->last_depth = 0;
    VECTOR_EACH (call, &walk->calls)
        call->node = 0;
}

static void enter(struct call_tree *tree, struct track_walk *walk,
                  const struct timeline_event *event)
{
    const struct call *only = tree->options.only;
    if (only && !tree->has_found_call && call_is(only, tree->timeline, event)) {
        tree->has_found_call = true;
        walk->root = child(tree, 0, NODE_TRACK, 0, event->track);
        walk->last_depth = walk->calls.count + 1;
    }
    uint32_t id = walk->root ? child(tree, innermost(walk), NODE_CALL, 0, event->name) : 0;
    vector_push(&walk->calls, (struct open_call){event->name, id});
    if (!id)
        return;
    struct call_node *node = &tree->nodes.items[id];
    node->spans_guess |= event->certainty == CERTAINTY_GUESSED;
    if (event->flags & TIMELINE_UNSEEN_ENTRY)
        node->has_unseen_entry = true;
    else
        node->count++;
    if (walk->away) { /* the frames of a goroutine that was already waiting */
        struct call_node *away = &tree->nodes.items[walk->away];
        away->count--;
        walk->away = child(tree, id, NODE_AWAY, away->detail, away->what);
        tree->nodes.items[walk->away].count++;
    }
}

static uint32_t add_leaf(struct call_tree *tree, const struct track_walk *walk, enum node_kind kind,
                         uint8_t detail, uint32_t what)
{
    uint32_t id = child(tree, innermost(walk), kind, detail, what);
    tree->nodes.items[id].count++;
    return id;
}

static bool is_in_chain(const struct call_tree *tree, uint32_t id, uint32_t track)
{
    for (; id; id = tree->nodes.items[id].parent) {
        const struct call_node *node = &tree->nodes.items[id];
        if ((node->kind == NODE_TRACK || node_is_link(node)) && node->what == track)
            return true;
    }
    return false;
}

/* A chain never returns to a goroutine that it came through: two that answer each other would make
 * it as long as the recording. */
static void follow(struct call_tree *tree, struct track_walk *walk,
                   const struct timeline_event *event)
{
    const struct track_walk *waker = &tree->walks[event->other];
    if (!waker->root)
        return;
    bool creates = event->kind == TIMELINE_GO_CREATE;
    uint32_t link =
        add_leaf(tree, waker, creates ? NODE_CREATION : NODE_WAKE, event->certainty, event->track);
    if (walk->root || is_in_chain(tree, innermost(waker), event->track))
        return;
    walk->root = link;
    walk->home_stack = creates ? 0 : walk->wait_stack;
    VECTOR_EACH (call, &walk->calls) {
        link = call->node = child(tree, link, NODE_CALL, 0, call->function);
        tree->nodes.items[link].has_unseen_entry = true;
    }
}

static void change_host(struct call_tree *tree, struct track_walk *walk,
                        const struct timeline_event *event, uint32_t thread)
{
    if (thread == walk->host)
        return;
    struct track_walk *host = &tree->walks[walk->host];
    if (host->guest == event->track) {
        pass_time(tree, host, event->time);
        host->guest = 0;
    }
    walk->host = thread;
    if (!thread)
        return;
    host = &tree->walks[thread];
    pass_time(tree, host, event->time);
    host->guest = event->track;
    host->guest_depth = host->calls.count;
}

static void change_state(struct call_tree *tree, struct track_walk *walk,
                         const struct timeline_event *event)
{
    enum activity activity = activity_after(event);
    change_host(tree, walk, event, activity_has_thread(activity) ? event->thread : 0);
    if (tree->options.follows && activity == ACTIVITY_RUNNABLE)
        follow(tree, walk, event);
    if (activity == ACTIVITY_WAITING)
        walk->wait_stack = event->stack;
    if (activity == ACTIVITY_NONE ||
        (activity == ACTIVITY_WAITING && walk->home_stack && walk->home_stack == event->stack))
        stop_recording(walk);
    walk->away = 0;
    if (walk->root && !activity_has_thread(activity))
        walk->away = add_leaf(tree, walk, NODE_AWAY, activity,
                              activity == ACTIVITY_WAITING ? event->name : 0);
}

static void add_event(struct call_tree *tree, const struct timeline_event *event)
{
    struct track_walk *walk = &tree->walks[event->track];
    pass_time(tree, walk, event->time);
    if (!walk->root && !tree->options.only && tree->timeline->tracks.items[event->track].selected)
        walk->root = child(tree, 0, NODE_TRACK, 0, tree->options.merges_tracks ? 0 : event->track);

    if (event->kind == TIMELINE_ENTER) {
        pass_instructions(tree, walk, event);
        enter(tree, walk, event);
    } else if (event->kind == TIMELINE_LEAVE && walk->calls.count) {
        pass_instructions(tree, walk, event);
        if (--walk->calls.count < walk->last_depth)
            stop_recording(walk);
        walk->guest_depth = LESSER(walk->guest_depth, walk->calls.count);
    } else if (is_goroutine_state(event)) {
        change_state(tree, walk, event);
    } else if (event->kind == TIMELINE_GAP && walk->root) {
        uint32_t gap = add_leaf(tree, walk, NODE_GAP, event->detail, event->name);
        tree->nodes.items[gap].self += event->duration;
        walk->time += event->duration;
    } else if (event->kind == TIMELINE_NOTE && walk->root) {
        add_leaf(tree, walk, NODE_NOTE, 0, event->name);
    }
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_event((struct call_tree *)sink, &events[i]);
}

void call_tree_init(struct call_tree *tree, const struct timeline *timeline,
                    struct call_tree_options options)
{
    *tree = (struct call_tree){
        .sink = {take_events},
        .timeline = timeline,
        .options = options,
        .weighs_samples = timeline->recording->source == SOURCE_SAMPLE,
        .walks = xcalloc(timeline->tracks.count, sizeof *tree->walks),
    };
    vector_cover(&tree->nodes, 0);
}

void call_tree_finish(struct call_tree *tree, uint64_t end)
{
    for (size_t i = 1; i < tree->timeline->tracks.count; i++) {
        if (tree->walks[i].away)
            pass_time(tree, &tree->walks[i], end);
        vector_free(&tree->walks[i].calls);
    }
    free(tree->walks);
    map_free(&tree->children);
    for (size_t i = tree->nodes.count; --i;) {
        struct call_node *node = &tree->nodes.items[i];
        if (node->kind != NODE_TRACK)
            node->total += node->self;
        if (!node_is_link(node))
            tree->nodes.items[node->parent].total += node->total;
    }
}

void call_tree_free(struct call_tree *tree)
{
    vector_free(&tree->nodes);
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t id)
{
    const struct call_node *nodes = tree->nodes.items;
    if (nodes[id].first_child)
        return nodes[id].first_child;
    while (id && !nodes[id].next_sibling)
        id = nodes[id].parent;
    return nodes[id].next_sibling;
}

void call_tree_append_name(struct buffer *out, const struct call_tree *tree,
                           const struct call_node *node)
{
    const struct timeline *timeline = tree->timeline;
    if (node->kind == NODE_CALL) {
        name_append(out, functions_get(timeline->functions, node->what)->name, NAME_LIMIT);
    } else if (node->kind == NODE_GAP) {
        name_append_gap(out, timeline, node->detail, node->what);
    } else if (node->kind == NODE_AWAY || node->kind == NODE_NOTE) {
        buffer_u8(out, '[');
        if (node->kind == NODE_AWAY)
            name_append_activity(out, timeline, node->detail, node->what);
        else
            name_append(out, string_table_text(&timeline->strings, node->what), NAME_LIMIT);
        buffer_u8(out, ']');
    } else {
        buffer_text(out, node->kind == NODE_WAKE       ? "-> wakes "
                         : node->kind == NODE_CREATION ? "-> starts "
                                                       : "");
        name_append_track(out, timeline, node->what);
        if (node->kind == NODE_WAKE)
            buffer_printf(out, ", %s link", certainty_name(node->detail));
    }
}
