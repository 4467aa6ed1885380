/* What Go's software tracer cost, from the calls of its functions in a branch trace. */
#ifndef QUERY_COMPARE_TRACER_COST_H
#define QUERY_COMPARE_TRACER_COST_H

#include "reconstruct/store/store.h"

/* A glob that takes in all of the tracer's functions, and a few more. */
#define TRACER_FUNCTIONS "runtime[./]*[tT]race*"

struct tracer_work {
    const char *kind; /* an event such as GoStart, or a chore such as "reading" */
    uint64_t calls, instructions, time;
};

struct tracer_cost {
    VECTOR(struct tracer_work) kinds; /* most instructions first */
    struct tracer_work all;
    uint64_t recorded_instructions; /* the caller's to set */
};

/* Counts the outermost calls in process `pid`, without the time that their goroutine spends off
 * its thread. The result lives no longer than the timeline. */
bool tracer_cost_measure(struct tracer_cost *cost, const struct store *store, int32_t pid,
                         struct error *error);
void tracer_cost_free(struct tracer_cost *cost);

#endif
