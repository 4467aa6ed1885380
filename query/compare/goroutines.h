/* Whether a branch trace and a Go trace have the same goroutines, with the same start functions and
 * the same time in each state. */
#ifndef QUERY_COMPARE_GOROUTINES_H
#define QUERY_COMPARE_GOROUTINES_H

#include "query/view.h"
#include "reconstruct/join/join.h"
#include "reconstruct/store/histogram.h"

enum side {
    SIDE_HARDWARE,
    SIDE_SOFTWARE,
    SIDES,
};

enum goroutine_difference_kind {
    GOROUTINE_ONLY_HARDWARE,
    GOROUTINE_ONLY_SOFTWARE,
    GOROUTINE_OTHER_START,
    GOROUTINE_OTHER_TIMES,
};

struct goroutine_difference {
    enum goroutine_difference_kind kind;
    uint32_t tracks[SIDES]; /* both are 0 for the times of all that are guessed, taken together */
    uint64_t times[SIDES][ACTIVITIES];
    uint64_t misplaced;
};

struct goroutine_comparison {
    uint64_t matched, only_hardware, only_software, unseen, other_start;
    uint64_t times[SIDES][ACTIVITIES];
    uint64_t misplaced; /* time that the recording puts in a state, and the Go trace does not */
    VECTOR(struct goroutine_difference) differences; /* of the set first; then the most misplaced */
};

/* Covers the goroutines that `view` selects, between two times on the recording's clock.
 * `distances` are those between the timestamps of matched events. */
void goroutine_comparison_make(struct goroutine_comparison *comparison, const struct join *join,
                               const struct view *view, uint64_t from, uint64_t until,
                               const struct histogram *distances);
void goroutine_comparison_free(struct goroutine_comparison *comparison);

/* Goroutines on one side only or with another start function, as a share of all. */
double goroutine_comparison_set_percent(const struct goroutine_comparison *comparison);
/* Misplaced time, as a share of the time that the Go trace's goroutines did not spend waiting. So
 * idle goroutines cannot water it down. */
double goroutine_comparison_time_percent(const struct goroutine_comparison *comparison);

/* As the JSON spells them. */
const char *goroutine_difference_name(enum goroutine_difference_kind kind);
const char *goroutine_state_name(enum activity activity);

#endif
