/* Where each goroutine's time went, and the sums of that by start function and by pprof label. */
#ifndef QUERY_TOTALS_GOROUTINE_TIMES_H
#define QUERY_TOTALS_GOROUTINE_TIMES_H

#include "query/query.h"

struct reason_time {
    const char *reason;
    uint64_t count, time;
};

/* Of one goroutine, of all with one start function, or of all that ran under one label. */
struct goroutine_time {
    const struct track *track; /* the goroutine, or the first of them */
    const char *start;
    const char *key, *value; /* of a label */
    uint64_t goroutines, slices;
    uint64_t identities[3], links[3]; /* counts by enum certainty */
    uint64_t times[ACTIVITIES];
    VECTOR(struct reason_time) waits; /* longest first */
};

struct goroutine_times {
    struct timeline_sink sink;
    VECTOR(struct goroutine_time) goroutines, starts, labels; /* those that ran longest first */

    const struct query *query;
    struct timed_track *tracks;
    struct string_table label_texts;
    struct map label_places, label_members;
};

/* Play the query's states to the sink between these two. */
void goroutine_times_begin(struct goroutine_times *times, const struct query *query);
void goroutine_times_finish(struct goroutine_times *times);
void goroutine_times_free(struct goroutine_times *times);

#endif
