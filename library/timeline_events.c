#include "export/names.h"
#include "library/cursor.h"

struct producer {
    struct timeline_sink sink;
    struct bt_cursor *cursor;
};

static void describe_state(const struct timeline *timeline, const struct timeline_event *event,
                           struct bt_event *out)
{
    static const enum bt_state states[ACTIVITIES] = {[ACTIVITY_NONE] = BT_EXITED,
                                                     [ACTIVITY_RUNNING] = BT_RUNNING,
                                                     [ACTIVITY_SYSCALL] = BT_IN_SYSCALL,
                                                     [ACTIVITY_RUNNABLE] = BT_RUNNABLE,
                                                     [ACTIVITY_WAITING] = BT_WAITING,
                                                     [ACTIVITY_UNSEEN] = BT_UNSEEN,
                                                     [ACTIVITY_INTERRUPTED] = BT_INTERRUPTED};
    bool is_thread = event->kind == TIMELINE_THREAD_STATE;
    out->kind = BT_STATE;
    out->state = states[is_thread ? thread_activity(event->detail) : activity_after(event)];
    if (event->kind == TIMELINE_GO_BLOCK || event->kind == TIMELINE_GO_STOP)
        out->name = string_table_text(&timeline->strings, event->name);
    if (event->kind == TIMELINE_GO_WAKE || event->kind == TIMELINE_GO_CREATE ||
        (is_thread && event->detail == THREAD_WOKEN))
        out->other = event->other;
}

static const char *labels_text(struct bt_trace *trace, uint32_t labels)
{
    struct buffer text = {0};
    name_append_labels(&text, trace->store->timeline, labels);
    uint32_t id = string_table_intern(&trace->texts, buffer_string(&text));
    buffer_free(&text);
    return string_table_text(&trace->texts, id);
}

/* Returns false for an event that callers do not get. */
static bool describe(struct bt_trace *trace, const struct timeline_event *event,
                     struct bt_event *out)
{
    const struct timeline *timeline = trace->store->timeline;
    const struct string_table *strings = &timeline->strings;
    switch (event->kind) {
    case TIMELINE_ENTER:
    case TIMELINE_LEAVE:
        out->kind = event->kind == TIMELINE_ENTER ? BT_ENTER : BT_LEAVE;
        out->function = function_number(&trace->functions, &trace->store_numbers, event->function);
        out->duration = trace_call_duration(trace, event);
        return true;
    case TIMELINE_GAP:
        out->kind = BT_GAP;
        out->name =
            event->name ? string_table_text(strings, event->name) : gap_cause_name(event->detail);
        return true;
    case TIMELINE_RANGE_BEGIN:
    case TIMELINE_RANGE_END:
        out->kind = event->kind == TIMELINE_RANGE_BEGIN ? BT_RANGE_BEGIN : BT_RANGE_END;
        out->name = event->detail == RANGE_LABELS ? labels_text(trace, event->name)
                                                  : string_table_text(strings, event->name);
        out->text = range_kind_name(event->detail);
        return true;
    case TIMELINE_NOTE:
        out->kind = BT_NOTE;
        out->name = string_table_text(strings, event->name);
        out->text = string_table_text(strings, event->text);
        return true;
    case TIMELINE_COUNTER:
        out->kind = BT_COUNTER;
        out->name = string_table_text(strings, event->name);
        out->value = event->value;
        return true;
    default:
        if (!is_goroutine_state(event) && event->kind != TIMELINE_THREAD_STATE)
            return false;
        describe_state(timeline, event, out);
        return true;
    }
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct bt_cursor *cursor = ((struct producer *)sink)->cursor;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        struct bt_event out = {.size = sizeof out,
                               .time = event->time,
                               .duration = event->duration,
                               .name = "",
                               .text = "",
                               .track = event->track,
                               .thread = event->thread,
                               .flags = trace_event_flags(event)};
        if ((!cursor->argument || event->track == cursor->argument) &&
            describe(cursor->trace, event, &out))
            *(struct bt_event *)cursor_add(cursor) = out;
    }
}

static bool produce(struct bt_cursor *cursor)
{
    const struct bt_trace *trace = cursor->trace;
    if (cursor->from > trace->store->timeline->end)
        return true;
    struct producer producer = {{take_events}, cursor};
    struct query part;
    query_open_part(&part, &trace->whole, trace->store,
                    &(struct view){cursor->from, .only_track = cursor->argument, .is_uncut = true});
    query_play(&part, &producer.sink);
    query_close_part(&part);
    return true;
}

static const struct cursor_kind timeline_kind = {sizeof(struct bt_event), produce};

enum bt_status bt_timeline_open(struct bt_trace *trace, uint32_t track, struct bt_cursor **cursor)
{
    *cursor = NULL;
    enum bt_status status = track ? trace_need_track(trace, track) : trace_need_timeline(trace);
    return status ? status : cursor_open(trace, &timeline_kind, track, cursor);
}

enum bt_status bt_timeline_next(struct bt_cursor *cursor, struct bt_event *event)
{
    return cursor_next(cursor, &timeline_kind, event);
}
