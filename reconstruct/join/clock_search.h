/* Finds the offset between two clocks. A silence is the time between two events of a thread. Events
 * repeat, but the lengths of long silences identify a run, and they are accurate even on a rough
 * clock, which is read again after each sleep. */
#ifndef RECONSTRUCT_JOIN_CLOCK_SEARCH_H
#define RECONSTRUCT_JOIN_CLOCK_SEARCH_H

#include "reconstruct/join/join.h"

enum {
    CLOCK_CANDIDATES = 4
};

/* Fills `offsets` with the likeliest. Returns how many. */
size_t clock_search_candidates(const struct join *join, int64_t offsets[CLOCK_CANDIDATES]);
/* Improves the join's clock from the steps that were matched with `slack`. */
void clock_search_refit(struct join *join, uint64_t slack);

#endif
