/* The call tree of a Go trace, which has no calls: each state's time goes to the stack at which the
 * goroutine entered it. Running time goes to the CPU samples that were taken in it, or else to
 * "[running]" under the start function. */
#ifndef QUERY_CALLS_STATE_TREE_H
#define QUERY_CALLS_STATE_TREE_H

#include "query/calls/call_tree.h"

extern const char state_tree_caveat[];

void state_tree_fill(struct call_tree *tree, const struct query *query);

#endif
