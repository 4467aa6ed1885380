#include "reconstruct/fold.h"

#include "base/memory.h"

#include <string.h>

enum {
    BATCH_EVENTS = 256
};

struct function_state {
    uint64_t time; /* in outermost folded calls, since the last barrier */
    uint32_t open; /* calls of it above the barrier */
    struct function_totals totals;
};

/* The events kept so far double as a stack: those above `barrier` are open calls and exceptions,
 * and a return that matches the last one removes it. */
struct fold {
    struct flow_buffer buffer; /* first, so that `drain` finds the rest */
    struct folded_span span;
    bool wants_totals;
    size_t barrier;
    uint64_t folded;
    uint64_t last_time;
    bool is_on, run_is_empty;
    bool holds_off; /* `off` came after the last open call, and may fold with it */
    struct flow_event off;
    VECTOR(struct function_state) functions;
    VECTOR(uint32_t) touched;
    struct flow_event batch[BATCH_EVENTS];
};

/* Room was reserved for the whole batch. */
static inline struct flow_event *keep(struct fold *fold, const struct flow_event *event)
{
    struct flow_event *kept = &fold->span.events.items[fold->span.events.count++];
    *kept = *event;
    kept->folded = (uint32_t)fold->folded;
    fold->folded = 0;
    return kept;
}

static inline void note_open(struct fold *fold, uint32_t function)
{
    if (fold->wants_totals) {
        vector_cover(&fold->functions, function);
        fold->functions.items[function].open++;
    }
}

/* Hands the open calls over to the stack builder. */
static void raise_barrier(struct fold *fold)
{
    if (fold->wants_totals) {
        for (size_t i = fold->barrier; i < fold->span.events.count; i++)
            fold->functions.items[fold->span.events.items[i].to_function].open = 0;
        VECTOR_EACH (function, &fold->touched) {
            uint64_t *time = &fold->functions.items[*function].time;
            vector_push(&fold->span.totals,
                        (struct folded_total){(uint32_t)fold->barrier, *function, *time});
            *time = 0;
        }
        fold->touched.count = 0;
    }
    if (fold->holds_off)
        keep(fold, &fold->off);
    fold->holds_off = false;
}

static void keep_as_barrier(struct fold *fold, const struct flow_event *event)
{
    raise_barrier(fold);
    keep(fold, event);
    fold->barrier = fold->span.events.count;
}

static inline __attribute__((always_inline)) void
add_to_totals(struct fold *fold, uint32_t function, uint64_t duration)
{
    struct function_state *state = &fold->functions.items[function];
    state->totals.calls++;
    state->totals.self += duration - fold->folded;
    histogram_add(&state->totals.durations, duration);
    uint64_t outermost = --state->open ? 0 : duration;
    if (!state->time && outermost)
        vector_push(&fold->touched, function);
    state->time += outermost;
}

/* The last open call, if it can end at `event`. */
static inline struct flow_event *foldable(const struct fold *fold, const struct flow_event *event)
{
    if (fold->span.events.count == fold->barrier || event->flags & FLOW_PINNED)
        return NULL;
    struct flow_event *open = vector_last(&fold->span.events);
    uint64_t duration = event->time - open->time;
    return duration < fold->span.min_duration && duration <= UINT32_MAX - open->folded ? open
                                                                                       : NULL;
}

static inline __attribute__((always_inline)) void
close_call(struct fold *fold, const struct flow_event *open, uint64_t time)
{
    if (fold->wants_totals)
        add_to_totals(fold, open->to_function, time - open->time);
    fold->span.calls += open->kind == FLOW_CALL && !(open->flags & FLOW_IMPLIED);
    fold->span.exceptions += open->kind == FLOW_EXCEPTION;
    fold->folded = open->folded + (time - open->time);
    fold->span.events.count--;
}

static void fold_tail_call(struct fold *fold, const struct flow_event *event)
{
    struct flow_event *open = fold->holds_off ? NULL : foldable(fold, event);
    if (!open || open->kind != FLOW_CALL || !(event->flags & FLOW_TO_ENTRY)) {
        keep_as_barrier(fold, event);
        return;
    }
    struct flow_event call = *event;
    call.kind = FLOW_CALL;
    call.flags |= FLOW_IMPLIED;
    call.from = open->from;
    call.size = open->size;
    call.from_function = open->from_function;
    close_call(fold, open, event->time);
    note_open(fold, keep(fold, &call)->to_function);
}

/* A call out of the traced range, or into the kernel, ends when tracing comes back on. */
static void fold_arrival(struct fold *fold, const struct flow_event *event)
{
    const struct flow_event *open = fold->holds_off ? foldable(fold, event) : NULL;
    if (open && event->to == open->from + (open->kind == FLOW_CALL ? open->size : 0)) {
        fold->holds_off = false;
        close_call(fold, open, event->time);
    } else {
        keep_as_barrier(fold, event);
    }
}

/* While tracing is off the thread may run elsewhere, so its run ends with its last event. */
static void end_run(struct fold *fold, const struct flow_event *event)
{
    struct flow_event end = {.kind = FLOW_END,
                             .time = fold->is_on ? event->time : fold->last_time,
                             .instructions = event->instructions};
    if (fold->run_is_empty &&
        vector_last(&fold->span.events)->instructions == event->instructions) {
        fold->barrier = --fold->span.events.count;
    } else {
        keep_as_barrier(fold, &end);
        vector_push(&fold->span.run_ends, (uint32_t)fold->barrier);
    }
}

static void fold_unusual(struct fold *fold, const struct flow_event *event)
{
    switch (event->kind) {
    case FLOW_THREAD:
    case FLOW_END:
        if (fold->span.events.count)
            end_run(fold, event);
        if (event->kind == FLOW_THREAD)
            keep_as_barrier(fold, event);
        fold->span.end_time = event->time;
        fold->is_on = false;
        break;
    case FLOW_JUMP:
        if (event->to || event->flags & FLOW_PINNED)
            fold_tail_call(fold, event);
        break;
    case FLOW_EXCEPTION:
        if (fold->holds_off || event->flags & FLOW_PINNED)
            keep_as_barrier(fold, event);
        else
            note_open(fold, keep(fold, event)->to_function);
        break;
    case FLOW_OFF:
        if (fold->holds_off || fold->span.events.count == fold->barrier) {
            keep_as_barrier(fold, event);
        } else {
            fold->off = *event;
            fold->holds_off = true;
        }
        fold->is_on = false;
        break;
    case FLOW_ON:
        fold_arrival(fold, event);
        fold->is_on = true;
        break;
    default:
        keep_as_barrier(fold, event);
        fold->is_on &= event->kind != FLOW_GAP;
        break;
    }
}

static void drain(struct flow_buffer *buffer)
{
    struct fold *fold = (struct fold *)buffer;
    /* One event can bring out a held one and the end of a run. */
    vector_reserve(&fold->span.events, fold->span.events.count + 3 * BATCH_EVENTS);
    for (const struct flow_event *event = buffer->start; event < buffer->next; event++) {
        const struct flow_event *open;
        if (event->kind == FLOW_CALL && !(event->flags & (FLOW_PINNED | FLOW_NO_FRAME)) &&
            !fold->holds_off) {
            note_open(fold, keep(fold, event)->to_function);
        } else if (event->kind == FLOW_RETURN && (open = foldable(fold, event)) &&
                   open->kind == FLOW_CALL && open->from + open->size == event->to) {
            close_call(fold, open, event->time);
            fold->span.returns++;
        } else {
            fold_unusual(fold, event);
        }
        fold->last_time = event->time;
        fold->run_is_empty = event->kind == FLOW_THREAD;
    }
    buffer->next = buffer->start;
}

struct fold *fold_new(bool wants_totals)
{
    struct fold *fold = xcalloc(1, sizeof *fold);
    fold->buffer =
        (struct flow_buffer){fold->batch, fold->batch, fold->batch + BATCH_EVENTS, drain};
    fold->wants_totals = wants_totals;
    return fold;
}

void fold_finish(struct fold *fold, struct totals *totals)
{
    if (!fold)
        return;
    for (uint32_t id = 0; id < fold->functions.count; id++) {
        struct function_totals *folded = &fold->functions.items[id].totals;
        if (totals)
            totals_add_function(totals, id, folded);
        histogram_free(&folded->durations);
    }
    vector_free(&fold->functions);
    vector_free(&fold->touched);
    free(fold);
}

struct flow_buffer *fold_begin(struct fold *fold, uint64_t min_duration)
{
    size_t likely_count = fold->span.events.count;
    fold->span = (struct folded_span){.min_duration = min_duration};
    vector_reserve(&fold->span.events, likely_count + likely_count / 4);
    fold->barrier = 0;
    return &fold->buffer;
}

struct folded_span *fold_end(struct fold *fold)
{
    struct folded_span *span = xmalloc(sizeof *span);
    *span = fold->span;
    /* Thousands of threads can each have a short span waiting. */
    span->events.capacity = span->events.count;
    span->events.items =
        xreallocarray(span->events.items, span->events.count, sizeof *span->events.items);
    return span;
}

void folded_span_free(struct folded_span *span)
{
    vector_free(&span->events);
    vector_free(&span->run_ends);
    vector_free(&span->totals);
    free(span);
}
