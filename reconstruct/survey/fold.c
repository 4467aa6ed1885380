#include "reconstruct/survey/fold.h"

#include "base/memory.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    BATCH_EVENTS = 256
};

/* The loop is compiled once for each set of these. */
enum fold_mode {
    MAKES_TOTALS = 1,
    MAKES_BUNDLES = 2,
};

struct function_state {
    uint64_t time; /* in outermost folded calls, since the last barrier */
    uint32_t open; /* calls of it above the barrier */
    struct function_totals totals;
};

/* What nearly every event changes. The loop keeps a copy in registers. */
struct fold_cursor {
    struct flow_event *next, *floor; /* in `span.events`; the floor is at the barrier */
    uint32_t *next_entry;
    size_t bundled;
    uint64_t folded;
};

/* The events kept so far double as a stack: those above `barrier` are open calls and exceptions,
 * and a return that matches the last one removes it. */
struct fold {
    struct flow_buffer buffer; /* first, so that `drain` finds the rest */
    struct folded_span span;
    bool wants_totals, bundles;
    unsigned mode;  /* for this span */
    uint64_t limit; /* shorter calls are folded */
    struct fold_cursor cursor;
    size_t barrier;
    uint64_t barrier_time;
    uint64_t last_time;
    bool is_on, run_is_empty;
    bool holds_off; /* `off` came after the last open call, and may fold with it */
    struct flow_event off;
    VECTOR(struct function_state) functions;
    VECTOR(uint32_t) touched;
    struct flow_event batch[BATCH_EVENTS];
};

static inline size_t kept_count(const struct fold *fold, const struct fold_cursor *cursor)
{
    return (size_t)(cursor->next - fold->span.events.items);
}

/* Room was reserved for the whole batch. */
INLINE struct flow_event *keep(struct fold *fold, struct fold_cursor *cursor,
                               const struct flow_event *event, unsigned mode)
{
    struct flow_event *kept = cursor->next++;
    *kept = *event;
    kept->folded = (uint32_t)cursor->folded;
    cursor->folded = 0;
    if (mode & MAKES_BUNDLES) {
        struct bundled_call *call = &fold->span.bundled.items[cursor->bundled];
        call->start = (uint32_t)event->time;
        call->function = event->to_function;
        call->depth = (uint32_t)(cursor->next_entry - fold->span.entries.items);
        *cursor->next_entry++ = (uint32_t)cursor->bundled++;
    }
    return kept;
}

INLINE struct flow_event *open_call(struct fold *fold, struct fold_cursor *cursor,
                                    const struct flow_event *event, unsigned mode)
{
    if (mode & MAKES_TOTALS) {
        if (event->to_function >= fold->functions.count)
            vector_cover(&fold->functions, event->to_function);
        fold->functions.items[event->to_function].open++;
    }
    return keep(fold, cursor, event, mode);
}

/* Hands the open calls over to the stack builder. */
static void raise_barrier(struct fold *fold)
{
    for (const struct flow_event *open = fold->cursor.floor; open < fold->cursor.next; open++) {
        fold->span.calls -= open->kind == FLOW_CALL && !(open->flags & FLOW_IMPLIED);
        if (fold->mode & MAKES_TOTALS)
            fold->functions.items[open->to_function].open = 0;
    }
    if (fold->mode & MAKES_TOTALS) {
        VECTOR_EACH (function, &fold->touched) {
            uint64_t *time = &fold->functions.items[*function].time;
            vector_push(&fold->span.totals,
                        (struct folded_total){(uint32_t)fold->barrier, *function, *time});
            *time = 0;
        }
        fold->touched.count = 0;
    }
    if (fold->holds_off)
        keep(fold, &fold->cursor, &fold->off, fold->mode);
    fold->holds_off = false;
}

static void keep_as_barrier(struct fold *fold, const struct flow_event *event)
{
    raise_barrier(fold);
    keep(fold, &fold->cursor, event, fold->mode);
    fold->barrier = kept_count(fold, &fold->cursor);
    fold->cursor.floor = fold->cursor.next;
    fold->barrier_time = event->time;
}

INLINE void add_to_totals(struct fold *fold, uint32_t function, uint64_t duration, uint64_t self)
{
    struct function_state *state = &fold->functions.items[function];
    state->totals.self += self;
    histogram_add(&state->totals.durations, duration);
    uint64_t outermost = --state->open ? 0 : duration;
    if (__builtin_expect(!state->time, false) && outermost)
        vector_push(&fold->touched, function);
    state->time += outermost;
}

/* Whether the last open call can end at `event`. The times of a bundle must fit 32 bits. */
INLINE bool can_close(const struct fold *fold, const struct fold_cursor *cursor,
                      const struct flow_event *event)
{
    const struct flow_event *open = cursor->next - 1;
    return cursor->next != cursor->floor && !(event->flags & FLOW_PINNED) &&
           event->time - fold->barrier_time <= UINT32_MAX && event->time - open->time < fold->limit;
}

INLINE void close_call(struct fold *fold, struct fold_cursor *cursor, uint64_t time, unsigned mode)
{
    const struct flow_event *open = --cursor->next;
    uint64_t duration = time - open->time;
    if (mode & MAKES_TOTALS)
        add_to_totals(fold, open->to_function, duration, duration - cursor->folded);
    if (mode & MAKES_BUNDLES) {
        size_t entry = *--cursor->next_entry;
        fold->span.bundled.items[entry].duration = (uint32_t)duration;
        cursor->bundled = duration < fold->span.min_duration ? entry : cursor->bundled;
    }
    cursor->folded = open->folded + duration;
}

/* Each of these returns whether it could fold the event. */

INLINE bool fold_call(struct fold *fold, struct fold_cursor *cursor, const struct flow_event *event,
                      unsigned mode)
{
    if (event->flags & (FLOW_PINNED | FLOW_NO_FRAME) || fold->holds_off)
        return false;
    open_call(fold, cursor, event, mode);
    fold->span.calls += !(event->flags & FLOW_IMPLIED); /* until a barrier takes it back */
    return true;
}

INLINE bool fold_return(struct fold *fold, struct fold_cursor *cursor,
                        const struct flow_event *event, unsigned mode)
{
    const struct flow_event *open = cursor->next - 1;
    if (!can_close(fold, cursor, event) || open->kind != FLOW_CALL ||
        open->from + open->size != event->to)
        return false;
    close_call(fold, cursor, event->time, mode);
    fold->span.returns++;
    return true;
}

INLINE bool fold_jump(struct fold *fold, struct fold_cursor *cursor, const struct flow_event *event,
                      unsigned mode)
{
    if (!event->to)
        return !(event->flags & FLOW_PINNED);
    const struct flow_event *open = cursor->next - 1;
    if (fold->holds_off || !(event->flags & FLOW_TO_ENTRY) || !can_close(fold, cursor, event) ||
        open->kind != FLOW_CALL)
        return false;
    uint64_t from = open->from;
    uint32_t from_function = open->from_function;
    uint8_t size = open->size;
    close_call(fold, cursor, event->time, mode);
    struct flow_event *tail_call = open_call(fold, cursor, event, mode);
    tail_call->kind = FLOW_CALL;
    tail_call->flags = event->flags | FLOW_IMPLIED;
    tail_call->from = from;
    tail_call->size = size;
    tail_call->from_function = from_function;
    return true;
}

INLINE bool fold_off(struct fold *fold, const struct fold_cursor *cursor,
                     const struct flow_event *event)
{
    fold->is_on = false;
    if (fold->holds_off || cursor->next == cursor->floor)
        return false;
    fold->off = *event;
    fold->holds_off = true;
    return true;
}

/* A call out of the traced range, or into the kernel, ends when tracing comes back on. */
INLINE bool fold_arrival(struct fold *fold, struct fold_cursor *cursor,
                         const struct flow_event *event, unsigned mode)
{
    const struct flow_event *open = cursor->next - 1;
    fold->is_on = true;
    if (!fold->holds_off || !can_close(fold, cursor, event) ||
        event->to != open->from + (open->kind == FLOW_CALL ? open->size : 0))
        return false;
    fold->holds_off = false;
    fold->span.exceptions += open->kind == FLOW_EXCEPTION;
    close_call(fold, cursor, event->time, mode);
    return true;
}

/* While tracing is off the thread may run elsewhere, so its run ends with its last event. */
static void end_run(struct fold *fold, const struct flow_event *event)
{
    const struct flow_event *last = event > fold->batch ? event - 1 : NULL;
    struct flow_event end = {.kind = FLOW_END,
                             .time = fold->is_on ? event->time
                                     : last      ? last->time
                                                 : fold->last_time,
                             .instructions = event->instructions};
    struct fold_cursor *cursor = &fold->cursor;
    bool is_empty = last ? last->kind == FLOW_THREAD : fold->run_is_empty;
    if (is_empty && cursor->next[-1].instructions == event->instructions) {
        cursor->floor = --cursor->next;
        fold->barrier--;
        if (fold->mode & MAKES_BUNDLES)
            cursor->bundled = *--cursor->next_entry;
    } else {
        keep_as_barrier(fold, &end);
        vector_push(&fold->span.run_ends, (uint32_t)fold->barrier);
    }
}

static void fold_unusual(struct fold *fold, const struct flow_event *event)
{
    if (event->kind == FLOW_THREAD || event->kind == FLOW_END) {
        if (kept_count(fold, &fold->cursor))
            end_run(fold, event);
        if (event->kind == FLOW_THREAD)
            keep_as_barrier(fold, event);
        fold->span.end_time = event->time;
        fold->is_on = false;
    } else if (event->kind == FLOW_EXCEPTION && !fold->holds_off && !(event->flags & FLOW_PINNED)) {
        open_call(fold, &fold->cursor, event, fold->mode);
    } else {
        keep_as_barrier(fold, event);
        fold->is_on &= event->kind != FLOW_GAP;
    }
}

INLINE void fold_batch(struct fold *fold, unsigned mode)
{
    struct fold_cursor cursor = fold->cursor;
    const struct flow_event *end = fold->buffer.next;
    for (const struct flow_event *event = fold->batch; event < end; event++) {
        bool is_folded = event->kind == FLOW_CALL     ? fold_call(fold, &cursor, event, mode)
                         : event->kind == FLOW_RETURN ? fold_return(fold, &cursor, event, mode)
                         : event->kind == FLOW_JUMP   ? fold_jump(fold, &cursor, event, mode)
                         : event->kind == FLOW_OFF    ? fold_off(fold, &cursor, event)
                         : event->kind == FLOW_ON     ? fold_arrival(fold, &cursor, event, mode)
                                                      : false;
        if (!is_folded) {
            fold->cursor = cursor;
            fold_unusual(fold, event);
            cursor = fold->cursor;
        }
    }
    fold->cursor = cursor;
}

static void drain(struct flow_buffer *buffer)
{
    struct fold *fold = (struct fold *)buffer;
    struct folded_span *span = &fold->span;
    if (buffer->next == buffer->start)
        return;
    /* One event can bring out a held one and the end of a run. */
    vector_reserve(&span->events, span->events.count + 3 * BATCH_EVENTS);
    fold->cursor.next = span->events.items + span->events.count;
    fold->cursor.floor = span->events.items + fold->barrier;
    if (fold->mode & MAKES_BUNDLES) {
        vector_reserve(&span->entries, span->events.count + 3 * BATCH_EVENTS);
        vector_reserve(&span->bundled, span->bundled.count + 3 * BATCH_EVENTS);
        fold->cursor.next_entry = span->entries.items + span->events.count;
    }

    if (fold->mode == MAKES_TOTALS)
        fold_batch(fold, MAKES_TOTALS);
    else if (fold->mode == MAKES_BUNDLES)
        fold_batch(fold, MAKES_BUNDLES);
    else if (fold->mode)
        fold_batch(fold, MAKES_TOTALS | MAKES_BUNDLES);
    else
        fold_batch(fold, 0);

    span->events.count = kept_count(fold, &fold->cursor);
    span->entries.count = fold->mode & MAKES_BUNDLES ? span->events.count : 0;
    span->bundled.count = fold->cursor.bundled;
    fold->last_time = buffer->next[-1].time;
    fold->run_is_empty = buffer->next[-1].kind == FLOW_THREAD;
    buffer->next = buffer->start;
}

struct fold *fold_new(bool wants_totals, bool bundles)
{
    struct fold *fold = xcalloc(1, sizeof *fold);
    fold->buffer =
        (struct flow_buffer){fold->batch, fold->batch, fold->batch + BATCH_EVENTS, drain};
    fold->wants_totals = wants_totals;
    fold->bundles = bundles;
    return fold;
}

void fold_finish(struct fold *fold, struct totals *totals)
{
    if (!fold)
        return;
    for (uint32_t id = 0; id < fold->functions.count; id++) {
        struct function_totals *folded = &fold->functions.items[id].totals;
        folded->calls = histogram_count(&folded->durations);
        if (totals)
            totals_add_function(totals, id, folded);
        histogram_free(&folded->durations);
    }
    folded_span_release(&fold->span);
    vector_free(&fold->functions);
    vector_free(&fold->touched);
    free(fold);
}

struct flow_buffer *fold_begin(struct fold *fold, uint64_t min_duration)
{
    struct folded_span *span = &fold->span;
    span->events.count = span->run_ends.count = span->totals.count = span->bundled.count = 0;
    span->calls = span->returns = span->exceptions = span->end_time = 0;
    span->min_duration = min_duration;
    fold->limit = LESSER(fold->bundles ? UINT64_MAX : min_duration, (uint64_t)UINT32_MAX + 1);
    fold->mode = (fold->wants_totals ? MAKES_TOTALS : 0) |
                 (fold->bundles && min_duration <= UINT32_MAX ? MAKES_BUNDLES : 0);
    fold->cursor = (struct fold_cursor){0};
    fold->barrier = 0;
    return &fold->buffer;
}

struct folded_span *fold_end(struct fold *fold)
{
    return folded_span_copy(&fold->span);
}
