/* Where each goroutine's time went, and the longest waits. */
#ifndef QUERY_TOTALS_GOROUTINE_TIMES_H
#define QUERY_TOTALS_GOROUTINE_TIMES_H

#include "query/query.h"

struct reason_time {
    const char *reason;
    uint64_t count, time;
};

/* Of one goroutine, or of all with one start function. */
struct goroutine_time {
    const struct track *track; /* the goroutine, or the first of them */
    const char *start;
    uint64_t goroutines, slices;
    uint64_t identities[3], links[3]; /* counts by enum certainty */
    uint64_t times[ACTIVITIES];
    VECTOR(struct reason_time) waits; /* longest first */
};

struct wait {
    uint32_t track, reason, stack;
    uint64_t time, duration;
    bool was_woken;
    uint32_t waker, waker_stack; /* no waker if the runtime woke it */
    enum certainty certainty;
};

struct goroutine_times {
    struct timeline_sink sink;
    VECTOR(struct goroutine_time) goroutines, starts; /* those that ran longest first */
    VECTOR(struct wait) longest_waits;                /* longest first */

    const struct timeline *timeline;
    const bool *selected;
    size_t wait_limit;
    bool has_runtime_waits;
    struct wait *open_waits; /* by track */
    uint64_t least_wait;     /* that can still be among the longest */
};

/* The runtime's own goroutines wait for most of any run, so their waits are listed only if the
 * view shows the runtime. */
void goroutine_times_make(struct goroutine_times *times, const struct query *query,
                          size_t wait_limit);
void goroutine_times_free(struct goroutine_times *times);

#endif
