#include "reconstruct/survey/fold_state.h"

enum {
    /* One event can bring out a held one and the end of a run. */
    MAX_KEPT_FOR_ONE = 3
};

static inline size_t kept_count(const struct fold *fold)
{
    return (size_t)(fold->cursor.next - fold->span.events.items);
}

void fold_make_room(struct fold *fold, size_t count)
{
    struct fold_cursor *cursor = &fold->cursor;
    size_t kept = kept_count(fold), barrier = (size_t)(cursor->floor - fold->span.events.items);
    vector_reserve(&fold->span.events, kept + count);
    cursor->next = fold->span.events.items + kept;
    cursor->floor = fold->span.events.items + barrier;
    if (fold->mode & KEEPS_CALLS) {
        vector_reserve(&fold->entries, kept + count);
        vector_reserve(&fold->calls, cursor->call_count + count);
        cursor->next_entry = fold->entries.items + kept;
    }
    if (fold->mode & KEEPS_DETAILS)
        vector_reserve(&fold->details, cursor->call_count + count);
}

/* Hands the open calls over to the stack builder. */
static void raise_barrier(struct fold *fold)
{
    if (fold->mode & MAKES_TOTALS) {
        for (const struct flow_event *open = fold->cursor.floor; open < fold->cursor.next; open++) {
            fold->span.calls -= open->kind == FLOW_CALL && !(open->flags & FLOW_IMPLIED);
            fold->functions.items[open->to_function].open = 0;
        }
        uint32_t barrier = (uint32_t)(fold->cursor.floor - fold->span.events.items);
        VECTOR_EACH (function, &fold->touched) {
            uint64_t *time = &fold->functions.items[*function].time;
            vector_push(&fold->span.totals, (struct folded_total){barrier, *function, *time - 1});
            *time = 0;
        }
        fold->touched.count = 0;
    }
    if (fold->holds_off)
        keep(fold, &fold->cursor, &fold->off, fold->mode);
    fold->holds_off = false;
}

void fold_keep_as_barrier(struct fold *fold, const struct flow_event *event)
{
    raise_barrier(fold);
    keep(fold, &fold->cursor, event, fold->mode);
    fold->cursor.floor = fold->cursor.next;
    fold->barrier_time = event->time;
}

/* Each of these returns whether it could fold the event. */

INLINE bool fold_call(struct fold *fold, struct fold_cursor *cursor, const struct flow_event *event,
                      unsigned mode)
{
    if (event->flags & (FLOW_PINNED | FLOW_NO_FRAME) || fold->holds_off)
        return false;
    const struct flow_event *call = open_call(fold, cursor, event, mode);
    if (mode & MAKES_TOTALS && (fold->functions.items[event->to_function].traits &
                                (TRAIT_KNOWN | TRAIT_ALLOCATOR)) != TRAIT_KNOWN)
        fold_count_allocation(fold, cursor->floor, call);
    fold->span.calls += !(event->flags & FLOW_IMPLIED); /* until a barrier takes it back */
    return true;
}

INLINE bool fold_return(struct fold *fold, struct fold_cursor *cursor,
                        const struct flow_event *event, unsigned mode)
{
    if (cursor->next == cursor->floor || !returns_from(fold, cursor->next - 1, event))
        return false;
    close_call(fold, cursor, event, mode);
    fold->span.returns++;
    return true;
}

INLINE bool fold_jump(struct fold *fold, struct fold_cursor *cursor, const struct flow_event *event,
                      unsigned mode)
{
    if (!event->to)
        return !(event->flags & FLOW_PINNED);
    const struct flow_event *open = cursor->next - 1;
    if (cursor->next == cursor->floor || !is_tail_call_from(fold, open, event))
        return false;
    uint64_t from = open->from;
    uint32_t from_function = open->from_function;
    uint8_t size = open->size;
    close_call(fold, cursor, event, mode);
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
    if (!fold->holds_off || cursor->next == cursor->floor || !can_end_at(fold, event) ||
        open->kind == FLOW_INLINED ||
        event->to != open->from + (open->kind == FLOW_CALL ? open->size : 0))
        return false;
    fold->holds_off = false;
    fold->span.exceptions += open->kind == FLOW_EXCEPTION;
    close_call(fold, cursor, event, mode);
    return true;
}

INLINE bool fold_usual(struct fold *fold, struct fold_cursor *cursor,
                       const struct flow_event *event, unsigned mode)
{
    return event->kind == FLOW_CALL     ? fold_call(fold, cursor, event, mode)
           : event->kind == FLOW_RETURN ? fold_return(fold, cursor, event, mode)
           : event->kind == FLOW_JUMP   ? fold_jump(fold, cursor, event, mode)
           : event->kind == FLOW_OFF    ? fold_off(fold, cursor, event)
           : event->kind == FLOW_ON     ? fold_arrival(fold, cursor, event, mode)
                                        : false;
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
        if (fold->mode & KEEPS_CALLS)
            cursor->call_count = *--cursor->next_entry;
    } else {
        fold_keep_as_barrier(fold, &end);
        vector_push(&fold->span.run_ends, (uint32_t)kept_count(fold));
    }
}

/* Returns whether the event became the barrier. */
static bool fold_unusual(struct fold *fold, const struct flow_event *event)
{
    if (event->kind == FLOW_THREAD || event->kind == FLOW_END) {
        if (kept_count(fold))
            end_run(fold, event);
        if (event->kind == FLOW_THREAD) {
            fold_keep_as_barrier(fold, event);
            fold->thread = event->thread;
        }
        fold->span.flow.end_time = event->time;
        fold->is_on = false;
    } else if (event->kind == FLOW_EXCEPTION && !fold->holds_off && !(event->flags & FLOW_PINNED) &&
               event->detail != EXCEPTION_FAULT && fold->folds_exceptions) {
        open_call(fold, &fold->cursor, event, fold->mode);
        return false;
    } else {
        fold_keep_as_barrier(fold, event);
        fold->is_on &= event->kind != FLOW_GAP;
    }
    return true;
}

INLINE void fold_batch(struct fold *fold, unsigned mode)
{
    fold_make_room(fold, MAX_KEPT_FOR_ONE * FOLD_BATCH_EVENTS);
    struct fold_cursor cursor = fold->cursor;
    const struct flow_event *end = fold->buffer.next;
    for (const struct flow_event *event = fold->batch; event < end; event++) {
        if (!fold_usual(fold, &cursor, event, mode)) {
            fold->cursor = cursor;
            fold_unusual(fold, event);
            cursor = fold->cursor;
        }
    }
    fold->cursor = cursor;
}

static void fold_batch_with_inlined(struct fold *fold)
{
    for (const struct flow_event *event = fold->batch; event < fold->buffer.next; event++) {
        fold_make_room(fold, MAX_KEPT_FOR_ONE);
        if (event->kind == FLOW_RETURN || event->kind == FLOW_JUMP)
            fold_leave_inlined(fold, event);
        /* Such a branch is reported only because it enters or leaves an inlined call. */
        bool is_folded =
            (event->kind == FLOW_BRANCH && !(event->flags & FLOW_PINNED) && !fold->holds_off) ||
            fold_usual(fold, &fold->cursor, event, fold->mode);
        fold_follow_inlined(fold, event, !is_folded && fold_unusual(fold, event));
    }
}

static void drain(struct flow_buffer *buffer)
{
    struct fold *fold = (struct fold *)buffer;
    if (buffer->next == buffer->start)
        return;
    if (fold->store->inliner)
        fold_batch_with_inlined(fold);
    else if (fold->mode == MAKES_TOTALS)
        fold_batch(fold, MAKES_TOTALS);
    else if (fold->mode == KEEPS_CALLS)
        fold_batch(fold, KEEPS_CALLS);
    else
        fold_batch(fold, KEEPS_CALLS | KEEPS_DETAILS);
    fold->last_time = buffer->next[-1].time;
    fold->run_is_empty = buffer->next[-1].kind == FLOW_THREAD;
    buffer->next = buffer->start;
}

struct fold *fold_new(const struct store *store, unsigned worker)
{
    struct fold *fold = xcalloc(1, sizeof *fold);
    fold->buffer =
        (struct flow_buffer){fold->batch, fold->batch, fold->batch + FOLD_BATCH_EVENTS, drain};
    fold->store = store;
    fold->worker = worker;
    fold->longest = store->options.is_unfolded ? 0 : MAX_FOLDED_TIME;
    /* A board's report times each interrupt, which it can then do with no second decoding. */
    fold->folds_exceptions = store->timeline->recording->perfdata != NULL;
    vector_reserve(&fold->span.events, 1);
    return fold;
}

void fold_free(struct fold *fold)
{
    if (!fold)
        return;
    VECTOR_EACH (state, &fold->functions)
        duration_tally_free(&state->durations);
    folded_span_release(&fold->span);
    vector_free(&fold->functions);
    vector_free(&fold->touched);
    vector_free(&fold->calls);
    vector_free(&fold->details);
    vector_free(&fold->entries);
    map_free(&fold->chains);
    map_free(&fold->allocation_places);
    allocation_sites_free(&fold->allocations);
    free(fold);
}

static void fold_span(struct fold *fold, size_t index, unsigned mode)
{
    struct folded_span *span = &fold->span;
    span->run_ends.count = span->totals.count = 0;
    span->calls = span->returns = span->exceptions = span->flow.end_time = 0;
    fold->mode = mode;
    fold->span_index = (uint32_t)index;
    fold->cursor = (struct fold_cursor){.next = span->events.items, .floor = span->events.items};
    span->clamped_times = spans_decode(fold->store->spans, fold->worker, index, &fold->buffer);
    span->events.count = kept_count(fold);
}

struct folded_span *fold_for_totals(struct fold *fold, size_t span)
{
    fold_span(fold, span, MAKES_TOTALS);
    return folded_span_copy(&fold->span);
}

void fold_take_totals(struct fold *fold, struct totals *totals, struct duration_tallies *tallies)
{
    for (uint32_t id = 0; id < fold->functions.count; id++) {
        struct function_state *state = &fold->functions.items[id];
        struct function_totals *function = totals_of_function(totals, id);
        function->calls += duration_tally_count(&state->durations);
        function->self += state->self;
        duration_tally_merge(duration_tally_of(tallies, id), &state->durations,
                             &fold->store->spans->list);
    }
    fold->functions.count = 0;
    VECTOR_EACH (site, &fold->allocations.sites)
        allocation_sites_add(&totals->allocations, *site);
}

/* Copies the calls before event `index`, with their times, depths and instructions counted from the
 * event before them. */
static void add_bundle(const struct fold *fold, uint32_t index, struct span_calls *result)
{
    const struct flow_event *before = &fold->span.events.items[index - 1];
    uint32_t first = fold->entries.items[index - 1] + 1, end = fold->entries.items[index];
    if (first == end)
        return;
    vector_push(&result->bundles, (struct span_bundle){before->time, index,
                                                       (uint32_t)result->calls.count, end - first});
    for (uint32_t i = first; i < end; i++) {
        struct bundled_call call = fold->calls.items[i];
        call.start -= (uint32_t)before->time;
        call.depth -= index;
        result->calls.items[result->calls.count++] = call;
    }
    for (uint32_t i = first; fold->mode & KEEPS_DETAILS && i < end; i++) {
        struct call_detail detail = fold->details.items[i];
        detail.first_instruction -= before->instructions;
        detail.last_instruction -= before->instructions;
        result->details.items[result->details.count++] = detail;
    }
}

struct span_calls *fold_for_calls(struct fold *fold, size_t span, const struct wanted_calls *wanted)
{
    fold->wanted = *wanted;
    fold_span(fold, span, KEEPS_CALLS | (wanted->has_details ? KEEPS_DETAILS : 0));
    struct span_calls *result = xcalloc(1, sizeof *result);
    size_t count = fold->cursor.call_count - fold->span.events.count;
    result->calls.items =
        xreallocarray(NULL, result->calls.capacity = count + 1, sizeof *result->calls.items);
    if (wanted->has_details)
        result->details.items = xreallocarray(NULL, result->details.capacity = count + 1,
                                              sizeof *result->details.items);
    for (uint32_t index = 1; index < fold->span.events.count; index++)
        add_bundle(fold, index, result);
    return result;
}
