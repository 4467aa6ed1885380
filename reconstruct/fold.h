/* The survey's work on one span, on the thread that decodes it. A short call that returns to its
 * caller, with nothing unusual inside, needs no knowledge of what came before: it is added to the
 * totals and dropped, or put in a bundle. What is left is flow again, so folding changes speed and
 * never an answer. */
#ifndef RECONSTRUCT_FOLD_H
#define RECONSTRUCT_FOLD_H

#include "reconstruct/bundle.h"
#include "reconstruct/totals.h"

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

struct fold;

/* `wants_totals`: of functions. `bundles`: it folds calls of any length, and bundles the long. */
struct fold *fold_new(bool wants_totals, bool bundles);
/* Adds those to `totals`, unless it is NULL, and frees the fold. Takes NULL. */
void fold_finish(struct fold *fold, struct totals *totals);

/* Returns where the decoder is to write. */
struct flow_buffer *fold_begin(struct fold *fold, uint64_t min_duration);
/* The caller owns the result. */
struct folded_span *fold_end(struct fold *fold);
size_t folded_span_size(const struct folded_span *span);
void folded_span_free(struct folded_span *span);

#endif
