/* The cursor: the only code that merges spans, and the owner of the recording's clock.
 *
 * 1. Workers decode the spans a bounded way ahead, and a reducer turns each into an array of events
 *    that is cut into runs.
 * 2. The cursor takes the spans in order. Where the clock counts from each span's start, it lays
 *    them end to end. It notes where each begins and ends, so that a later cursor can seek.
 * 3. Spans of different CPUs overlap in time, so their runs wait in a heap. A run is handed over
 *    once no span that is still to come can start before it. */
#ifndef DECODE_FLOW_CURSOR_H
#define DECODE_FLOW_CURSOR_H

#include "base/heap.h"
#include "decode/spans.h"

/* What a reducer makes of a span. A reducer puts it at the start of a struct of its own. */
struct span_flow {
    const struct flow_event *events;
    const uint32_t *run_ends; /* the index after each run's last event */
    size_t run_count;
    uint64_t end_time; /* of the span's FLOW_END */
};

struct span_reducer {
    /* Runs on any worker, and calls spans_decode. */
    struct span_flow *(*reduce)(void *context, unsigned worker, size_t span);
    /* Unless NULL, sees each span in order, once its `origin` is known. */
    void (*place)(void *context, struct span_flow *flow, size_t span);
    void (*release)(struct span_flow *flow);
    void *context;
};

/* Events of one thread that no other thread's need come between. */
struct flow_run {
    struct heap_node order; /* its key is the run's time on the recording's clock */
    const struct flow_event *first, *next, *end;
    struct span_flow *flow; /* that it is part of */
    size_t span;
    struct flow_run *later; /* for the consumer's own queues */
    struct open_span *owner;
};

/* With no `wanted`, it reads and measures every span. Once that is done, `wanted` can say by span
 * which to read. Before each of those it also reads the previous span of its stream. */
struct flow_cursor *flow_cursor_new(struct spans *spans, struct span_reducer reducer,
                                    const bool *wanted);
/* Release every run that was taken first. */
void flow_cursor_free(struct flow_cursor *cursor);

/* The next run, or NULL at the end. */
struct flow_run *flow_cursor_next(struct flow_cursor *cursor);
/* Returns whether that was the last open run of its span. */
bool flow_cursor_release(struct flow_cursor *cursor, struct flow_run *run);

/* The steps of flow_cursor_next, for a consumer that also looks ahead. */

/* Every run that starts before this time has been offered. UINT64_MAX at the end. */
uint64_t flow_cursor_horizon(const struct flow_cursor *cursor);
/* Takes in one more span. Returns false if there is none. */
bool flow_cursor_advance(struct flow_cursor *cursor);
/* The earliest run that starts by the horizon, or NULL. */
struct flow_run *flow_cursor_take(struct flow_cursor *cursor);

/* How far a reader of `run`, at `time`, may look ahead on a cursor that reads every span. It
 * depends on nothing else, so that no answer follows the number of workers. */
struct flow_reach {
    size_t span;   /* exclusive */
    uint64_t time; /* the latest start of a run */
};

struct flow_reach flow_cursor_reach(const struct flow_cursor *cursor, const struct flow_run *run,
                                    uint64_t time);
/* As flow_cursor_advance, but only within `reach`. */
bool flow_cursor_advance_within(struct flow_cursor *cursor, const struct flow_reach *reach);

#endif
