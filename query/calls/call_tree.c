#include "query/calls/call_tree.h"

#include "base/memory.h"
#include "query/calls/folded_tree.h"
#include "query/calls/state_tree.h"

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
    bool is_counting;    /* the instructions since `instructions` all ran in the window */
    size_t last_depth;   /* recording stops when the stack is shorter than this */
    uint32_t wait_stack; /* where it last waited */
    uint32_t home_stack; /* recording stops when it waits here */
    uint32_t labels;
    uint32_t host;      /* the thread that it is on */
    uint32_t guest;     /* the goroutine on this thread, which has the time instead */
    size_t guest_depth; /* unless the thread has since gone deeper than this */
};

void call_node_link(struct call_node *nodes, uint32_t id)
{
    struct call_node *parent = &nodes[nodes[id].parent];
    if (parent->last_child)
        nodes[parent->last_child].next_sibling = id;
    else
        parent->first_child = id;
    parent->last_child = id;
}

static uint32_t add_node(struct call_tree *tree, struct call_node node)
{
    uint32_t id = (uint32_t)tree->nodes.count;
    node.depth = node.parent ? tree->nodes.items[node.parent].depth + 1 : 0;
    vector_push(&tree->nodes, node);
    vector_push(&tree->firsts, (struct node_order){tree->events, 0});
    call_node_link(tree->nodes.items, id);
    return id;
}

static bool is_same_child(const struct call_node *a, const struct call_node *b)
{
    return a->parent == b->parent && a->what == b->what && a->kind == b->kind &&
           a->detail == b->detail && a->position.place == b->position.place;
}

uint32_t call_tree_add(struct call_tree *tree, struct call_node node)
{
    uint32_t max_depth = CALL_TREE_MAX_DEPTH + (node.kind != NODE_CALL);
    while (tree->nodes.items[node.parent].depth >= max_depth) {
        node.parent = tree->nodes.items[node.parent].parent;
        tree->is_flattened = true;
    }
    struct node_search search =
        node_search_for((uint64_t)node.what << 32 | node.parent,
                        node.position.place << 16 | (uint64_t)node.kind << 8 | node.detail);
    uint32_t id;
    while ((id = node_index_next(&tree->children, &search)))
        if (is_same_child(&tree->nodes.items[id], &node))
            return id;
    id = add_node(tree, node);
    if (!tree->options.keeps_repeats)
        node_index_add(&tree->children, search, id);
    return id;
}

static uint32_t child(struct call_tree *tree, uint32_t parent, enum node_kind kind, uint8_t detail,
                      uint32_t what)
{
    return call_tree_add(
        tree, (struct call_node){.parent = parent, .what = what, .kind = kind, .detail = detail});
}

uint32_t call_tree_add_calls(struct call_tree *tree, uint32_t parent, uint32_t function,
                             struct node_position position, struct node_order first)
{
    size_t count = tree->nodes.count;
    uint32_t id = call_tree_add(
        tree, (struct call_node){
                  .parent = parent, .what = function, .kind = NODE_CALL, .position = position});
    if (id == count || first.event < tree->firsts.items[id].event)
        tree->firsts.items[id] = first;
    return id;
}

static inline uint32_t innermost(const struct track_walk *walk)
{
    uint32_t node = walk->calls.count ? vector_last(&walk->calls)->node : 0;
    return node ? node : walk->root;
}

/* The node that the track's time now goes to, or 0. */
static inline uint32_t payer(const struct track_walk *walk)
{
    bool is_lent = walk->guest && walk->calls.count <= walk->guest_depth;
    return !walk->root || is_lent ? 0 : walk->away ? walk->away : innermost(walk);
}

/* Adds the time since the track's last event to its present node. */
static inline void pass_time(struct call_tree *tree, struct track_walk *walk, uint64_t time)
{
    if (time <= walk->time || tree->weighs_samples)
        return;
    uint32_t node = payer(walk);
    if (node)
        tree->nodes.items[node].self += time - walk->time;
    walk->time = time;
}

/* Where the window cuts a frame, the count at its edge is not known. A sample's weight is, since
 * that counts only within the window. */
static inline void pass_instructions(struct call_tree *tree, struct track_walk *walk,
                                     const struct timeline_event *event)
{
    bool is_cut = event->flags & TIMELINE_UNSEEN_ENTRY &&
                  (event->kind == TIMELINE_LEAVE ||
                   (event->time == tree->plan->from && event->time > tree->timeline->start));
    bool is_known = tree->weighs_samples || (walk->is_counting && !is_cut);
    walk->is_counting = !is_cut;
    if (event->instructions <= walk->instructions)
        return;
    if (walk->root && is_known) {
        struct call_node *node = &tree->nodes.items[innermost(walk)];
        *(tree->weighs_samples ? &node->self : &node->instructions) +=
            event->instructions - walk->instructions;
    }
    walk->instructions = event->instructions;
}

/* Books all of its time and instructions here. The workers move those of the calls. */
static void pass_folded(struct call_tree *tree, struct track_walk *walk,
                        const struct timeline_event *event)
{
    /* The calls get none of the time that a gap has had. */
    struct timeline_event later = *event;
    later.time = walk->time;
    later.duration -= LESSER(event->duration, later.time - event->time);
    pass_instructions(tree, walk, event);
    pass_time(tree, walk, later.time + later.duration);
    walk->instructions = event->instructions + event->instruction_count;
    if (!walk->root)
        return;
    uint32_t caller = innermost(walk);
    struct call_node *node = &tree->nodes.items[caller];
    node->instructions += event->instruction_count;
    uint32_t parent = node->depth < CALL_TREE_MAX_DEPTH ? caller : node->parent;
    folded_tree_add(tree->folded, &(struct folded_place){later, tree->events, caller, payer(walk),
                                                         parent, tree->nodes.items[parent].depth});
}

static void stop_recording(struct track_walk *walk)
{
    walk->root = walk->away = walk->home_stack = 0;
    walk->last_depth = 0;
    VECTOR_EACH (call, &walk->calls)
        call->node = 0;
}

static uint32_t add_leaf(struct call_tree *tree, const struct track_walk *walk, enum node_kind kind,
                         uint8_t detail, uint32_t what)
{
    uint32_t id = child(tree, innermost(walk), kind, detail, what);
    tree->nodes.items[id].count++;
    return id;
}

static uint32_t node_of_call(struct call_tree *tree, const struct track_walk *walk,
                             const struct timeline_event *event)
{
    struct call_node node = {.parent = innermost(walk), .what = event->function, .kind = NODE_CALL};
    if (tree->options.has_positions)
        node.position =
            (struct node_position){tree->weighs_samples              ? event->stack
                                   : event->flags & TIMELINE_INLINED ? CALL_IS_INLINED
                                                                     : event->return_address,
                                   event->time};
    return call_tree_add(tree, node);
}

static void enter(struct call_tree *tree, struct track_walk *walk,
                  const struct timeline_event *event)
{
    const struct call *only = tree->options.only;
    bool is_found = only && !tree->has_found_call && call_is(only, event);
    if (is_found) {
        tree->has_found_call = true;
        walk->root = child(tree, 0, NODE_TRACK, 0, event->track);
        walk->last_depth = walk->calls.count + 1;
    }
    uint32_t id = walk->root ? node_of_call(tree, walk, event) : 0;
    vector_push(&walk->calls, (struct open_call){event->function, id});
    if (!id)
        return;
    struct call_node *node = &tree->nodes.items[id];
    node->spans_guess |= event->certainty == CERTAINTY_GUESSED;
    if (event->flags & TIMELINE_UNSEEN_ENTRY)
        node->has_unseen_entry = true;
    else
        node->count++;
    if (is_found && walk->labels)
        add_leaf(tree, walk, NODE_LABELS, 0, walk->labels);
    if (walk->away) { /* the frames of a goroutine that was already waiting */
        struct call_node *away = &tree->nodes.items[walk->away];
        away->count--;
        walk->away = child(tree, id, NODE_AWAY, away->detail, away->what);
        tree->nodes.items[walk->away].count++;
    }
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
    if (event->kind == TIMELINE_SPAN_END) {
        folded_tree_end_span(tree->folded, event->span);
        return;
    }
    struct track_walk *walk = &tree->walks[event->track];
    tree->events++;
    pass_time(tree, walk, event->time);
    if (walk->root)
        tree->last_time = GREATER(tree->last_time, event->time);
    if (is_label_change(event)) {
        walk->labels = labels_after(event);
        if (tree->plan->cuts_at_labels) /* so no frame is open */
            stop_recording(walk);
    }
    if (!walk->root && !tree->options.only && tree->plan->selected[event->track] &&
        (walk->labels || !tree->plan->wanted_labels))
        walk->root = call_tree_add(
            tree,
            (struct call_node){.kind = NODE_TRACK,
                               .what = tree->options.merges_tracks ? 0 : event->track,
                               .position.place = tree->options.is_profile ? walk->labels : 0});

    if (event->kind == TIMELINE_ENTER) {
        pass_instructions(tree, walk, event);
        enter(tree, walk, event);
    } else if (event->kind == TIMELINE_LEAVE && walk->calls.count) {
        pass_instructions(tree, walk, event);
        if (--walk->calls.count < walk->last_depth)
            stop_recording(walk);
        walk->guest_depth = LESSER(walk->guest_depth, walk->calls.count);
    } else if (event->kind == TIMELINE_FOLDED) {
        pass_folded(tree, walk, event);
    } else if (is_goroutine_state(event)) {
        change_state(tree, walk, event);
    } else if (event->kind == TIMELINE_GAP && walk->root) {
        uint32_t gap = add_leaf(tree, walk, NODE_GAP, event->detail, event->name);
        tree->nodes.items[gap].self += event->duration;
        walk->time += event->duration;
    } else if (event->kind == TIMELINE_NOTE && walk->root) {
        add_leaf(tree, walk, NODE_NOTE, 0, event->name);
    } else if (is_label_change(event) && walk->labels && walk->root && !tree->options.is_profile) {
        add_leaf(tree, walk, NODE_LABELS, 0, walk->labels);
    }
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_event((struct call_tree *)sink, &events[i]);
}

void call_tree_begin(struct call_tree *tree, const struct timeline *timeline,
                     const struct view_plan *plan, struct call_tree_options options)
{
    *tree = (struct call_tree){
        .sink = {take_events},
        .timeline = timeline,
        .plan = plan,
        .options = options,
        .weighs_samples = recording_content(timeline->recording) == CONTENT_SAMPLES,
        .walks = xcalloc(timeline->tracks.count, sizeof *tree->walks),
    };
    vector_cover(&tree->nodes, 0);
    vector_cover(&tree->firsts, 0);
}

void call_tree_finish(struct call_tree *tree)
{
    for (size_t i = 1; i < tree->timeline->tracks.count; i++) {
        if (tree->walks[i].away)
            pass_time(tree, &tree->walks[i], tree->plan->until);
        vector_free(&tree->walks[i].calls);
    }
    free(tree->walks);
    if (tree->folded)
        folded_tree_merge(tree->folded, tree);
    node_index_free(&tree->children);
    vector_free(&tree->firsts);
    for (size_t i = tree->nodes.count; --i;) {
        struct call_node *node = &tree->nodes.items[i];
        if (node->kind != NODE_TRACK)
            node->total += node->self;
        if (!node_is_link(node))
            tree->nodes.items[node->parent].total += node->total;
    }
}

void call_tree_adapt_view(struct view *view, struct call_tree_options options)
{
    view->folding = options.keeps_repeats ? FOLDED_AS_FRAMES : FOLDED_AS_THEY_ARE;
    view->only_track = options.only && !options.follows ? options.only->track : 0;
    view->cuts_at_labels = options.is_profile;
    view->has_positions = options.has_positions;
    view->sums_samples = options.needs_no_counts && !options.has_positions && !view->min_duration &&
                         !view->depth_origin.is_set;
}

void call_tree_make(struct call_tree *tree, const struct query *query,
                    struct call_tree_options options)
{
    call_tree_begin(tree, query->timeline, &query->plan, options);
    tree->traits = query->traits;
    if (query->folded && query->view.folding == FOLDED_AS_THEY_ARE)
        tree->folded = folded_tree_new(query);
    tree->is_of_states =
        options.is_profile && recording_content(query->timeline->recording) == CONTENT_GO_EVENTS;
    if (tree->is_of_states)
        state_tree_fill(tree, query);
    else
        query_play(query, &tree->sink);
    call_tree_finish(tree);
}

void call_tree_free(struct call_tree *tree)
{
    vector_free(&tree->nodes);
}

static int compare_roots(const void *a, const void *b)
{
    const struct call_root *left = a, *right = b;
    int order = track_compare(left->track, right->track);
    return order ? order : COMPARE(left->node, right->node);
}

struct call_roots call_tree_roots(const struct call_tree *tree)
{
    const struct call_node *nodes = tree->nodes.items;
    struct call_roots roots = {0};
    for (uint32_t id = nodes[0].first_child; id; id = nodes[id].next_sibling)
        if (nodes[id].first_child)
            vector_push(&roots.list,
                        (struct call_root){&tree->timeline->tracks.items[nodes[id].what], id});
    vector_sort(&roots.list, compare_roots);
    return roots;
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
