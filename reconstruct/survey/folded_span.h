/* What is left of a span once it has been folded (reconstruct/survey/fold.h). */
#ifndef RECONSTRUCT_SURVEY_FOLDED_SPAN_H
#define RECONSTRUCT_SURVEY_FOLDED_SPAN_H

#include "decode/flow.h"
#include "reconstruct/store/bundle.h"

/* Time in folded calls of a function. It adds to the function's total unless that function is
 * already on the stack, which only the stack builder knows. */
struct folded_total {
    uint32_t before; /* the index of the event that the calls came before */
    uint32_t function;
    uint64_t time;
};

/* In `events`, each run is FLOW_THREAD, some flow, and FLOW_END; `folded` is the time that folded
 * calls took since the event before. */
struct folded_span {
    VECTOR(struct flow_event) events;
    VECTOR(uint32_t) run_ends; /* the index after each FLOW_END */
    VECTOR(struct folded_total) totals;
    /* With bundles, each event has an entry in `bundled` whose start is its time. The bundle that
     * follows the event lies between that entry and the next event's. */
    VECTOR(struct bundled_call) bundled;
    VECTOR(uint32_t) entries;            /* by event */
    uint64_t min_duration;               /* shorter calls were dropped */
    uint64_t calls, returns, exceptions; /* that were folded */
    uint64_t end_time, clamped_times;
};

/* The copy has no room to spare: thousands of threads can each have a short span waiting. */
struct folded_span *folded_span_copy(const struct folded_span *span);
/* In bytes. */
size_t folded_span_size(const struct folded_span *span);
void folded_span_free(struct folded_span *span);
/* Frees its vectors only. */
void folded_span_release(struct folded_span *span);

#endif
