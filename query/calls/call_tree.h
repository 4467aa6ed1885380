/* Sums a timeline into a tree for each track: a node for each path of calls. Its size follows the
 * number of distinct paths, not the number of calls. */
#ifndef QUERY_CALLS_CALL_TREE_H
#define QUERY_CALLS_CALL_TREE_H

#include "query/calls/call_finder.h"
#include "query/calls/node_index.h"
#include "reconstruct/store/bundle.h"

enum {
    /* Calls deeper than this hang side by side from the last node, so their counts stay exact. */
    CALL_TREE_MAX_DEPTH = 512
};

extern const char call_tree_flattened_caveat[];

enum node_kind {
    NODE_TRACK,    /* `what` is the track */
    NODE_CALL,     /* a function */
    NODE_GAP,      /* a string; `detail` is an enum gap_cause */
    NODE_AWAY,     /* off its thread: a reason; `detail` is an enum activity */
    NODE_NOTE,     /* a string */
    NODE_WAKE,     /* the track that was woken; `detail` is an enum certainty */
    NODE_CREATION, /* the same */
    NODE_LABELS,   /* the goroutine's pprof labels from here on */
};

/* What parts the nodes of a profile that are otherwise one. Zeroed memory is no position. */
struct node_position {
    /* For a call in a branch trace, its return address or CALL_IS_INLINED. For other calls, a stack
     * whose innermost frame has its line. For a track, its labels. */
    uint64_t place;
    uint64_t time; /* when that address was used */
};

/* A node's number is higher than its parent's, and siblings are in order of first appearance. */
struct call_node {
    uint32_t parent, first_child, last_child, next_sibling; /* 0 for none */
    uint32_t what, depth;
    uint8_t kind, detail;
    bool has_unseen_entry; /* it was open when the tree began, and `count` leaves that call out */
    bool spans_guess;      /* one of its calls spans a guessed resume */
    uint64_t count;
    uint64_t self, instructions;
    uint64_t total; /* including the nodes under it, except those of goroutines that it woke */
    struct node_position position;
};

struct call_tree_options {
    bool merges_tracks;      /* they share one root, whose track is 0 */
    bool is_profile;         /* a track has a root for each set of labels; a Go trace has frames */
    bool has_positions;      /* calls from different places have different nodes */
    bool needs_no_counts;    /* of calls; `self` and `total` are enough */
    bool keeps_repeats;      /* each call has a node of its own */
    const struct call *only; /* the tree of this call alone; may be NULL */
    /* With `only`: under each wake or creation goes what that goroutine did next, until it waited
     * in the same place again. */
    bool follows;
};

/* When a node first appeared. */
struct node_order {
    uint64_t event; /* among all that the tree took */
    uint32_t call;  /* among the calls of a FOLDED event, from 1 */
};

struct call_tree {
    struct timeline_sink sink;
    const struct timeline *timeline;
    const uint8_t *traits; /* the query's; NULL for events from elsewhere */
    struct call_tree_options options;
    VECTOR(struct call_node) nodes; /* node 0 is the parent of the tracks */
    bool weighs_samples;            /* `self` and `total` are the weight of samples */
    bool is_of_states;              /* its frames are the stacks of a Go trace's states */
    bool is_flattened;              /* some calls were too deep */
    uint64_t last_time;             /* of an event that it recorded */

    /* While it is made. */
    const struct view_plan *plan;
    struct node_index children;
    struct track_walk *walks;
    bool has_found_call;
    uint64_t events;
    VECTOR(struct node_order) firsts; /* by node */
    struct folded_tree *folded;       /* NULL unless the workers take part */
};

/* Readies a view for call_tree_make with these options. */
void call_tree_adapt_view(struct view *view, struct call_tree_options options);
/* The tree must not move. */
void call_tree_make(struct call_tree *tree, const struct query *query,
                    struct call_tree_options options);
void call_tree_free(struct call_tree *tree);

/* The steps of call_tree_make, for events from elsewhere. They go to the tree's sink. */
void call_tree_begin(struct call_tree *tree, const struct timeline *timeline,
                     const struct view_plan *plan, struct call_tree_options options);
void call_tree_finish(struct call_tree *tree);

/* The node for calls of `function` under `parent`, which is added if it is new. */
uint32_t call_tree_add_calls(struct call_tree *tree, uint32_t parent, uint32_t function,
                             struct node_position position, struct node_order first);
/* The same for a node of any kind. */
uint32_t call_tree_add(struct call_tree *tree, struct call_node node);
/* Makes a node the last child of its parent. */
void call_node_link(struct call_node *nodes, uint32_t id);

struct call_root {
    const struct track *track;
    uint32_t node;
};

struct call_roots {
    VECTOR(struct call_root) list;
};

/* The tracks that have any nodes, in the order of track_compare. The caller frees the list. */
struct call_roots call_tree_roots(const struct call_tree *tree);

/* The node after `id`, parents first; start from 0. Returns 0 after the last. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t id);

static inline bool node_is_link(const struct call_node *node)
{
    return node->kind == NODE_WAKE || node->kind == NODE_CREATION;
}

#endif
