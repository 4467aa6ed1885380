/* The spread of GC cycles, pauses, assists, tasks and regions, by name. */
#ifndef QUERY_TOTALS_RANGE_TIMES_H
#define QUERY_TOTALS_RANGE_TIMES_H

#include "query/query.h"

struct range_time {
    enum range_kind kind;
    const char *name;
    uint64_t time;
    struct histogram durations;
};

struct range_times {
    struct timeline_sink sink;
    VECTOR(struct range_time) rows; /* the collector's first, and then the longest */

    const struct query *query;
    struct map places;
    bool *is_labelled; /* by track */
};

static inline bool range_is_users(enum range_kind kind)
{
    return kind == RANGE_TASK || kind == RANGE_REGION;
}

/* Play the query's states to the sink between these two. */
void range_times_begin(struct range_times *times, const struct query *query);
void range_times_finish(struct range_times *times);
void range_times_free(struct range_times *times);

#endif
