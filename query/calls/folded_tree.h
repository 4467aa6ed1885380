/* The part of a call tree that the workers make. The serial pass says under which node each FOLDED
 * event belongs. A worker decodes its span and sums its calls into a tree of its own, and those
 * trees are merged at the end. So memory follows the number of paths, not the number of calls. */
#ifndef QUERY_CALLS_FOLDED_TREE_H
#define QUERY_CALLS_FOLDED_TREE_H

#include "query/calls/call_tree.h"

/* Where the calls of a FOLDED event go. */
struct folded_place {
    struct timeline_event event;
    uint64_t order;  /* of the event among all that the tree took */
    uint32_t caller; /* the node that was given the calls' instructions */
    uint32_t payer;  /* and the one that was given their time, or 0 */
    uint32_t parent; /* `caller`, unless that is too deep to have children */
    uint32_t parent_depth;
};

struct folded_tree *folded_tree_new(const struct query *query);
void folded_tree_add(struct folded_tree *folded, const struct folded_place *place);
void folded_tree_end_span(struct folded_tree *folded, uint32_t span);
/* Adds the workers' nodes to `tree`, puts all in order of first appearance, and frees `folded`. */
void folded_tree_merge(struct folded_tree *folded, struct call_tree *tree);

#endif
