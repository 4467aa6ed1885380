#include "base/memory.h"
#include "decode/spooled_span.h"
#include "library/cursor.h"

/* A span, and how far it has been read. */
struct read_span {
    struct spooled_span spooled;
    const struct span *span;
    struct flow_thread_id thread;
    uint64_t instructions; /* those that events have carried */
    uint64_t continued;    /* as in `open_threads`, until its flow begins */
    bool is_on;
};

struct producer {
    struct bt_cursor *cursor;
    struct spans *spans;
    struct map open_threads; /* by stream: the thread whose flow its last span left on, plus 1 */
    bool has_failed;
};

static struct span_flow *decode_span(void *context, unsigned worker, size_t index)
{
    struct read_span *span = xcalloc(1, sizeof *span);
    spooled_span_decode(&span->spooled, ((struct producer *)context)->spans, worker, index);
    return &span->spooled.flow;
}

static void place_span(void *context, struct span_flow *flow, size_t index)
{
    struct producer *producer = context;
    struct read_span *span = (struct read_span *)flow;
    span->span = &producer->spans->list.spans.items[index];
    if (span->spooled.has_failed)
        producer->cursor->trace->error = span->spooled.failure;
    producer->has_failed |= span->spooled.has_failed;
}

static enum bt_flow_kind kind_of(const struct flow_event *event)
{
    static const enum bt_flow_kind kinds[] = {[FLOW_CALL] = BT_FLOW_CALL,
                                              [FLOW_RETURN] = BT_FLOW_RETURN,
                                              [FLOW_JUMP] = BT_FLOW_JUMP,
                                              [FLOW_BRANCH] = BT_FLOW_JUMP,
                                              [FLOW_EXCEPTION] = BT_FLOW_EXCEPTION,
                                              [FLOW_EXCEPTION_RETURN] = BT_FLOW_RESUME,
                                              [FLOW_ON] = BT_FLOW_ON,
                                              [FLOW_OFF] = BT_FLOW_OFF,
                                              [FLOW_GAP] = BT_FLOW_GAP,
                                              [FLOW_TRANSACTION] = BT_FLOW_TRANSACTION_BEGIN,
                                              [FLOW_THREAD] = BT_FLOW_PROGRESS,
                                              [FLOW_END] = BT_FLOW_PROGRESS};
    return kinds[event->kind] + (event->kind == FLOW_TRANSACTION ? event->detail : 0);
}

static void add_event(struct bt_cursor *cursor, struct read_span *span,
                      const struct flow_event *event)
{
    struct bt_trace *trace = cursor->trace;
    uint64_t time = span->span->origin + event->time,
             instructions = event->instructions - span->instructions;
    enum bt_flow_kind kind = kind_of(event);
    span->instructions = event->instructions;
    if (time < cursor->from || (kind == BT_FLOW_PROGRESS && !instructions))
        return;
    struct bt_flow_event *out = cursor_add(cursor);
    *out = (struct bt_flow_event){
        .size = sizeof *out,
        .time = time,
        .instructions = instructions,
        .kind = kind,
        .pid = (int32_t)span->thread.pid,
        .tid = span->thread.id >= FLOW_CORE_THREAD ? -1 : (int32_t)span->thread.id,
        .cpu = span->thread.cpu};
    if (kind == BT_FLOW_PROGRESS)
        return;
    out->from = event->from;
    out->to = event->to;
    out->from_function =
        function_number(&trace->functions, &trace->flow_numbers, event->from_function);
    out->to_function = function_number(&trace->functions, &trace->flow_numbers, event->to_function);
}

static void read_run(struct producer *producer, const struct flow_run *run)
{
    struct read_span *span = (struct read_span *)run->flow;
    if (run->first == span->spooled.flow.events)
        span->continued =
            map_get(&producer->open_threads, span->span->stream, span->span->trace_id);
    for (const struct flow_event *event = run->first; event < run->end; event++) {
        /* Where a span begins is an accident of decoding, not an event. */
        bool continues = event->kind == FLOW_ON && span->continued == span->thread.id + 1;
        if (!continues && !(event->flags & (FLOW_NOT_TAKEN | FLOW_NO_BRANCH)))
            add_event(producer->cursor, span, event);
        if (event->kind == FLOW_THREAD)
            span->thread = event->thread;
        else
            span->continued = 0;
        if (event->kind == FLOW_ON || event->kind == FLOW_OFF || event->kind == FLOW_GAP)
            span->is_on = event->kind == FLOW_ON;
    }
    if (run->end[-1].kind == FLOW_END)
        map_set(&producer->open_threads, span->span->stream, span->span->trace_id,
                span->is_on ? span->thread.id + 1 : 0);
}

static void read_spans(struct producer *producer)
{
    const struct span_list *list = &producer->spans->list;
    uint64_t from = producer->cursor->from;
    bool *wanted = from ? xcalloc(list->spans.count + 1, sizeof *wanted) : NULL;
    for (size_t i = 0; wanted && i < list->spans.count; i++)
        wanted[i] = list->spans.items[i].end_time >= from;
    struct flow_cursor *flow = flow_cursor_new(
        producer->spans,
        (struct span_reducer){decode_span, place_span, spooled_span_free, producer}, wanted);
    for (struct flow_run *run; !producer->has_failed && (run = flow_cursor_next(flow));) {
        read_run(producer, run);
        flow_cursor_release(flow, run);
    }
    flow_cursor_free(flow);
    free(wanted);
}

static void watch_nothing(void *context, const struct image *image, struct watch_list *list)
{
    (void)context, (void)image, (void)list;
}

static bool produce(struct bt_cursor *cursor)
{
    struct bt_trace *trace = cursor->trace;
    struct warnings warnings = {0};
    struct decoder_options options = {trace->recording, trace->flow_functions,
                                      cursor->argument == BT_FLOW_BRANCHES
                                          ? watches_new_for_everything()
                                          : watches_new(watch_nothing, NULL),
                                      trace_uses_reference(trace)};
    struct producer producer = {cursor,
                                .spans = spans_new(&options, trace->workers,
                                                   cursor->from ? &trace->store->spans->list : NULL,
                                                   &warnings, &trace->error)};
    trace_add_warnings(trace, &warnings);
    warnings_free(&warnings);
    if (producer.spans)
        read_spans(&producer);
    bool is_read = producer.spans && !producer.has_failed;
    spans_free(producer.spans);
    watches_free(options.watches);
    map_free(&producer.open_threads);
    return is_read;
}

static const struct cursor_kind flow_kind = {sizeof(struct bt_flow_event), produce};

enum bt_status bt_flow_open(struct bt_trace *trace, enum bt_flow_detail detail,
                            struct bt_cursor **cursor)
{
    *cursor = NULL;
    enum bt_status status = trace_need_recording(trace);
    if (status)
        return status;
    if ((unsigned)detail > BT_FLOW_BRANCHES)
        return trace_fail(trace, BT_BAD_ARGUMENT, "there is no detail %d", (int)detail);
    if (recording_content(trace->recording) != CONTENT_BRANCHES)
        return trace_fail(trace, BT_BAD_INPUT, "%s has no branch trace; read its timeline instead",
                          trace->recording->name);
    return cursor_open(trace, &flow_kind, detail, cursor);
}

enum bt_status bt_flow_next(struct bt_cursor *cursor, struct bt_flow_event *event)
{
    return cursor_next(cursor, &flow_kind, event);
}
