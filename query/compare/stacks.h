/* Whether a stack from the flow is the one that the runtime's unwinder saw. */
#ifndef QUERY_COMPARE_STACKS_H
#define QUERY_COMPARE_STACKS_H

#include "reconstruct/store/timeline.h"

enum stack_verdict {
    STACKS_UNKNOWN = 1, /* a side has none, or ours starts above all of theirs */
    STACKS_AGREE,
    STACKS_DIFFER,
};

/* Functions and lines must be the same from their innermost frame outwards, as far as both know
 * them. The runtime leaves out a few frames of its own above that one. */
enum stack_verdict stacks_compare(const struct timeline *hardware, uint32_t ours,
                                  const struct timeline *software, uint32_t theirs);

#endif
