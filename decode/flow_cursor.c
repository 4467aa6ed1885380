#include "decode/flow_cursor.h"

#include "base/cancel.h"
#include "base/map.h"
#include "base/memory.h"

/* Spans are weighed by their bytes, within bounds: one CoreSight fragment can be a few packets. */
enum {
    MIN_SPAN_WEIGHT = 256,
    MAX_SPAN_WEIGHT = 64 * 1024,
    LOOKAHEAD_WEIGHT = 12 * MAX_SPAN_WEIGHT,
    /* Damaged times could otherwise make every span wait in memory. */
    MAX_WAITING_WEIGHT = 128 * MAX_SPAN_WEIGHT,
    AHEAD_FOR_EACH_WORKER = 8,
};

struct open_span {
    size_t open_runs;
    struct flow_run runs[];
};

struct chosen_span {
    size_t index;
    struct span_flow *flow; /* from a worker, until the cursor takes it in */
    uint64_t weight_before; /* of all the chosen spans before it */
};

struct flow_cursor {
    struct span_list *list;
    struct span_reducer reducer;
    struct work_queue *queue;
    VECTOR(struct chosen_span) chosen; /* and one more, with the weight of all */
    size_t count, queued, taken, stream_count;
    uint64_t waiting_weight;
    uint64_t counted; /* where a clock that counts has got to */
    uint64_t runs_seen;
    struct heap runs;
};

static uint64_t weight_of(const struct span *span)
{
    return LESSER(GREATER(span->end - span->start, MIN_SPAN_WEIGHT), MAX_SPAN_WEIGHT);
}

static void choose_spans(struct flow_cursor *cursor, const bool *wanted)
{
    const struct span_list *list = cursor->list;
    bool *is_chosen = xcalloc(list->spans.count + 1, sizeof *is_chosen);
    struct map previous = {0}; /* by stream: its last span, plus 1 */
    for (size_t i = 0; i < list->spans.count; i++) {
        const struct span *span = &list->spans.items[i];
        size_t before = map_get(&previous, span->stream, span->trace_id);
        is_chosen[i] = !wanted || wanted[i];
        if (is_chosen[i] && before)
            is_chosen[before - 1] = true;
        map_set(&previous, span->stream, span->trace_id, i + 1);
    }
    uint64_t weight = 0;
    for (size_t i = 0; i < list->spans.count; i++) {
        if (!is_chosen[i])
            continue;
        const struct span *span = &list->spans.items[i];
        vector_push(&cursor->chosen, (struct chosen_span){i, NULL, weight});
        cursor->stream_count = GREATER(cursor->stream_count, (size_t)span->stream + 1);
        weight += weight_of(span);
    }
    cursor->count = cursor->chosen.count;
    vector_push(&cursor->chosen, (struct chosen_span){.weight_before = weight});
    map_free(&previous);
    free(is_chosen);
}

static void reduce(void *context, unsigned worker, void *job)
{
    const struct span_reducer *reducer = context;
    struct chosen_span *chosen = job;
    chosen->flow = reducer->reduce(reducer->context, worker, chosen->index);
}

struct flow_cursor *flow_cursor_new(struct spans *spans, struct span_reducer reducer,
                                    const bool *wanted)
{
    struct flow_cursor *cursor = xcalloc(1, sizeof *cursor);
    cursor->list = &spans->list;
    cursor->reducer = reducer;
    cursor->queue = work_queue_new(
        spans->workers, (struct work){reduce, NULL, &cursor->reducer, AHEAD_FOR_EACH_WORKER});
    choose_spans(cursor, wanted);
    return cursor;
}

void flow_cursor_free(struct flow_cursor *cursor)
{
    work_queue_cancel(cursor->queue);
    for (struct chosen_span *chosen; (chosen = work_queue_take(cursor->queue));)
        if (chosen->flow)
            cursor->reducer.release(chosen->flow);
    work_queue_free(cursor->queue);
    for (struct heap_node *first; (first = heap_first(&cursor->runs));) {
        heap_remove(&cursor->runs, first);
        flow_cursor_release(cursor, (struct flow_run *)first);
    }
    vector_free(&cursor->runs.nodes);
    vector_free(&cursor->chosen);
    free(cursor);
}

static const struct span *chosen_span(const struct flow_cursor *cursor, size_t place)
{
    return &cursor->list->spans.items[cursor->chosen.items[place].index];
}

static uint64_t start_of(const struct flow_cursor *cursor, size_t place)
{
    return place >= cursor->count || cursor->list->is_counted
               ? UINT64_MAX
               : chosen_span(cursor, place)->start_time;
}

uint64_t flow_cursor_horizon(const struct flow_cursor *cursor)
{
    if (cursor->list->is_counted && cursor->taken < cursor->count)
        return cursor->counted;
    if (cursor->waiting_weight > MAX_WAITING_WEIGHT + 2 * MAX_SPAN_WEIGHT * cursor->stream_count)
        return UINT64_MAX;
    return start_of(cursor, cursor->taken);
}

static void add_runs(struct flow_cursor *cursor, struct span_flow *flow, size_t index)
{
    const struct span *span = &cursor->list->spans.items[index];
    struct open_span *owner = xmalloc(sizeof *owner + flow->run_count * sizeof *owner->runs);
    owner->open_runs = flow->run_count;
    cursor->waiting_weight += weight_of(span);
    const struct flow_event *first = flow->events;
    for (size_t i = 0; i < flow->run_count; i++) {
        /* Tracing may have come on long after the span or the switch. */
        bool arrives =
            first->kind == FLOW_THREAD && (first[1].kind == FLOW_ON || first[1].kind == FLOW_GAP);
        owner->runs[i] =
            (struct flow_run){.order = {span->origin + first[arrives].time, cursor->runs_seen++, 0},
                              .first = first,
                              .next = first + (first->kind == FLOW_THREAD),
                              .end = flow->events + flow->run_ends[i],
                              .flow = flow,
                              .span = index,
                              .owner = owner};
        heap_place(&cursor->runs, &owner->runs[i].order);
        first = owner->runs[i].end;
    }
}

bool flow_cursor_advance(struct flow_cursor *cursor)
{
    if (cancel_is_requested())
        cursor->count = cursor->queued;
    while (cursor->queued < cursor->count && !work_queue_is_full(cursor->queue))
        work_queue_add(cursor->queue, &cursor->chosen.items[cursor->queued++]);
    const struct chosen_span *chosen = work_queue_take(cursor->queue);
    if (!chosen)
        return false;
    struct span_list *list = cursor->list;
    struct span *span = &list->spans.items[chosen->index];
    struct span_flow *flow = chosen->flow;
    if (!list->is_measured) {
        span->origin = list->is_counted ? cursor->counted : 0;
        span->end_time = span->origin + flow->end_time;
    }
    cursor->counted = span->end_time;
    if (++cursor->taken == cursor->count)
        list->is_measured = true;
    if (flow->run_count)
        add_runs(cursor, flow, chosen->index);
    if (cursor->reducer.place)
        cursor->reducer.place(cursor->reducer.context, flow, chosen->index);
    if (!flow->run_count)
        cursor->reducer.release(flow);
    return true;
}

struct flow_run *flow_cursor_take(struct flow_cursor *cursor)
{
    struct heap_node *first = heap_first(&cursor->runs);
    if (!first || first->key > flow_cursor_horizon(cursor))
        return NULL;
    heap_remove(&cursor->runs, first);
    return (struct flow_run *)first;
}

struct flow_run *flow_cursor_next(struct flow_cursor *cursor)
{
    struct flow_run *run;
    while (!(run = flow_cursor_take(cursor)) && flow_cursor_advance(cursor))
        continue;
    return run;
}

bool flow_cursor_release(struct flow_cursor *cursor, struct flow_run *run)
{
    struct open_span *owner = run->owner;
    if (--owner->open_runs)
        return false;
    cursor->waiting_weight -= weight_of(&cursor->list->spans.items[run->span]);
    cursor->reducer.release(run->flow);
    free(owner);
    return true;
}

struct flow_reach flow_cursor_reach(const struct flow_cursor *cursor, const struct flow_run *run,
                                    uint64_t time)
{
    size_t low = run->span + 1, high = cursor->list->is_counted ? low : cursor->taken;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (chosen_span(cursor, middle)->start_time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t weight = cursor->chosen.items[low].weight_before + LOOKAHEAD_WEIGHT;
    for (high = LESSER(low + LOOKAHEAD_WEIGHT / MIN_SPAN_WEIGHT, cursor->count); low < high;) {
        size_t middle = (low + high) / 2;
        if (cursor->chosen.items[middle].weight_before < weight)
            low = middle + 1;
        else
            high = middle;
    }
    return (struct flow_reach){low, start_of(cursor, low)};
}

bool flow_cursor_advance_within(struct flow_cursor *cursor, const struct flow_reach *reach)
{
    return cursor->taken < reach->span && flow_cursor_advance(cursor);
}
