/* Where goroutines waited, who ended those waits, and the longest of them. */
#ifndef QUERY_TOTALS_WAITS_H
#define QUERY_TOTALS_WAITS_H

#include "query/query.h"

struct wait {
    uint32_t track, reason, stack;
    uint64_t time, duration;
    bool was_woken;
    uint32_t waker, waker_stack; /* no waker if the runtime woke it */
    enum certainty certainty;
};

/* The waits at a site that goroutines of one start function ended from one line. */
struct wait_ending {
    const char *start; /* NULL for the runtime */
    struct source_frame place;
    uint64_t count, time, guessed;
};

/* The waits for one reason at one line of the program. */
struct wait_site {
    const char *reason;
    struct source_frame place;
    bool is_idle; /* its goroutines had nothing to do */
    uint64_t time;
    struct histogram durations;
    VECTOR(struct wait_ending) endings; /* longest first */
};

struct waits {
    struct timeline_sink sink;
    VECTOR(struct wait_site) sites; /* longest first, and the idle ones last */
    VECTOR(struct wait) longest;    /* with no idle ones, unless the view shows the runtime */

    const struct query *query;
    size_t limit;
    struct waiting_track *tracks;
    VECTOR(struct stack_waits) stacks;
    VECTOR(struct visits) visits;
    VECTOR(struct stack_ending) endings;
    struct map stack_places, visit_places, ending_places;
};

/* Play the query's states to the sink between these two. `limit` is that of `longest`. */
void waits_begin(struct waits *waits, const struct query *query, size_t limit);
void waits_finish(struct waits *waits);
void waits_free(struct waits *waits);

#endif
