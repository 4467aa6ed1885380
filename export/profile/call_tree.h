/* Sums a timeline into a tree for each track: a node for each path of calls. Its size follows the
 * number of distinct paths, not the number of calls. */
#ifndef EXPORT_PROFILE_CALL_TREE_H
#define EXPORT_PROFILE_CALL_TREE_H

#include "base/buffer.h"
#include "export/profile/call_finder.h"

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
    uint64_t total; /* with what is under it, but for what it woke */
};

struct call_tree_options {
    bool merges_tracks;      /* they share one root, whose track is 0 */
    bool keeps_repeats;      /* each call has a node of its own */
    const struct call *only; /* the tree of this call alone; may be NULL */
    /* With `only`: under each wake or creation goes what that goroutine did next, until it waited
     * in the same place again. */
    bool follows;
};

struct call_tree {
    struct timeline_sink sink;
    const struct timeline *timeline;
    struct call_tree_options options;
    VECTOR(struct call_node) nodes; /* node 0 is the parent of the tracks */
    bool weighs_samples;            /* `self` and `total` are the weight of samples */
    bool is_flattened;              /* some calls were too deep */

    struct map children;
    struct track_walk *walks;
    bool has_found_call;
};

void call_tree_init(struct call_tree *tree, const struct timeline *timeline,
                    struct call_tree_options options);
/* Call this after the last event: it fills in the totals. */
void call_tree_finish(struct call_tree *tree, uint64_t end);
void call_tree_free(struct call_tree *tree);

/* The node after `id`, parents first; start from 0. Returns 0 after the last. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t id);

static inline bool node_is_link(const struct call_node *node)
{
    return node->kind == NODE_WAKE || node->kind == NODE_CREATION;
}

/* Appends a node's name as harmless text. */
void call_tree_append_name(struct buffer *out, const struct call_tree *tree,
                           const struct call_node *node);

#endif
