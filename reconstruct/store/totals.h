/* Exact counts over a whole run, or over the part in a view. Zeroed memory is empty. */
#ifndef RECONSTRUCT_STORE_TOTALS_H
#define RECONSTRUCT_STORE_TOTALS_H

#include "base/vector.h"
#include "decode/flow.h"
#include "reconstruct/store/allocation_sites.h"
#include "reconstruct/store/histogram.h"

#include <stdbool.h>

struct function_totals {
    uint64_t calls; /* entries, tail calls included */
    uint64_t total; /* from entry to return; a call inside a call of itself counts once */
    uint64_t self;  /* as the innermost frame of a stack that a thread was on */
    uint64_t gaps;  /* for the synthetic function that describes a gap */
    struct histogram durations;
    uint64_t guessed; /* frames that span a guessed resume, and so are not among the durations */

    /* Only in a store's own totals. */
    uint64_t sum, min;                  /* of the durations; the sum has the guessed ones too */
    uint64_t slowest_time, median_time; /* when those calls began */
};

struct totals {
    uint64_t instructions, calls, returns, exceptions;
    uint64_t instructions_by_trace_id[128];
    uint64_t gaps[GAP_CAUSES];
    uint64_t repairs;                         /* returns and jumps that fitted no frame */
    uint64_t too_deep;                        /* frames that made way on a full stack */
    uint64_t clamped_times;                   /* times raised so that a thread's never steps back */
    VECTOR(struct function_totals) functions; /* by function id; may stop short of the table */
    struct allocation_sites allocations;
};

static inline struct function_totals *totals_of_function(struct totals *totals, uint32_t function)
{
    vector_cover(&totals->functions, function);
    return &totals->functions.items[function];
}

static inline void totals_add_duration(struct totals *totals, uint32_t function, uint64_t duration,
                                       bool is_guessed)
{
    if (is_guessed)
        totals_of_function(totals, function)->guessed++;
    else
        histogram_add(&totals_of_function(totals, function)->durations, duration);
}

/* Counts an event, and the instructions that led to it. */
static inline void totals_add_flow(struct totals *totals, const struct flow_event *event,
                                   uint64_t instructions, uint32_t trace_id)
{
    totals->instructions += instructions;
    totals->instructions_by_trace_id[trace_id & 0x7f] += trace_id ? instructions : 0;
    totals->calls += event->kind == FLOW_CALL && !(event->flags & FLOW_IMPLIED);
    totals->returns += event->kind == FLOW_RETURN && !(event->flags & FLOW_IMPLIED);
    totals->exceptions += event->kind == FLOW_EXCEPTION;
}

uint64_t totals_gap_count(const struct totals *totals);
void totals_free(struct totals *totals);

#endif
