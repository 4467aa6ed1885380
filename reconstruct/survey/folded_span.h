/* What is left of a span once it has been folded (reconstruct/survey/fold.h). */
#ifndef RECONSTRUCT_SURVEY_FOLDED_SPAN_H
#define RECONSTRUCT_SURVEY_FOLDED_SPAN_H

#include "decode/flow_cursor.h"
#include "reconstruct/survey/span_calls.h"

/* Time in folded calls of a function. It adds to the function's total unless that function is
 * already on the stack, which only the stack builder knows. */
struct folded_total {
    uint32_t before; /* the index of the event that the calls came before */
    uint32_t function;
    uint64_t time;
};

/* In place of a function: one allocation, whose site is among the stack builder's frames. */
#define FOLDED_ALLOCATION UINT32_MAX

/* In `events`, each run is FLOW_THREAD, some flow, and FLOW_END. */
struct folded_span {
    struct span_flow flow;
    VECTOR(struct flow_event) events;
    VECTOR(uint32_t) run_ends;
    VECTOR(struct folded_total) totals;
    uint64_t calls, returns, exceptions; /* that were folded */
    uint64_t clamped_times;
    struct span_calls *found; /* the folded calls, if the stack builder has needed them */
};

/* Whether calls were folded since the event before this one. */
static inline bool follows_folded_calls(const struct flow_event *event)
{
    return event->folded & 1;
}

/* How long those took. */
static inline uint32_t folded_time_before(const struct flow_event *event)
{
    return event->folded >> 1;
}

/* The first total that comes before event `index` or a later one. */
const struct folded_total *folded_span_totals_from(const struct folded_span *span, size_t index);

/* The copy has no room to spare: thousands of threads can each have a short span waiting. */
struct folded_span *folded_span_copy(const struct folded_span *span);
void folded_span_free(struct folded_span *span);
/* Frees its vectors only. */
void folded_span_release(struct folded_span *span);

#endif
