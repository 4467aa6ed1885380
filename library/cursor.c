#include "library/cursor.h"

#include "base/cancel.h"

#include <stdlib.h>

static bool should_stop(void *context)
{
    const struct bt_cursor *cursor = context;
    return cursor->is_stopping || cursor->trace->is_cancelled;
}

static void run(void *context)
{
    struct bt_cursor *cursor = context;
    struct cancel_scope scope;
    cursor->count = 0;
    cancel_begin(&scope, should_stop, cursor);
    bool is_read = cursor->kind->produce(cursor);
    cursor->ending = cancel_end(&scope) ? BT_CANCELLED : is_read ? BT_END : BT_BAD_INPUT;
}

enum bt_status cursor_open(struct bt_trace *trace, const struct cursor_kind *kind,
                           uint32_t argument, struct bt_cursor **cursor)
{
    *cursor = malloc(sizeof **cursor + CURSOR_BATCH * kind->event_size);
    if (!*cursor)
        return trace_fail(trace, BT_BROKEN, "out of memory");
    **cursor = (struct bt_cursor){
        {&trace->crew, run, .context = *cursor}, trace, kind, .argument = argument};
    return BT_OK;
}

/* Returns false if the trace is broken. */
static bool stop(struct bt_cursor *cursor)
{
    if (cursor->trace->crew.is_broken)
        return false;
    cursor->is_stopping = true;
    if (cursor->task.state == TASK_PAUSED && !task_resume(&cursor->task))
        return false;
    cursor->is_stopping = false;
    cursor->taken = cursor->count = 0;
    return true;
}

/* Drops what is left of the batch. */
static enum bt_status give_up(struct bt_cursor *cursor, enum bt_status status)
{
    bool is_whole = stop(cursor);
    cursor->trace->status = cursor->ending = status;
    return trace_outcome(cursor->trace, is_whole);
}

static enum bt_status refill(struct bt_cursor *cursor)
{
    struct bt_trace *trace = cursor->trace;
    if (cursor->ending == BT_END)
        return BT_END;
    if (cursor->ending)
        return trace_fail(trace, cursor->ending, "the cursor has stopped; seek to go on");
    if (!task_resume(&cursor->task))
        return trace_outcome(trace, false);
    cursor->taken = 0;
    /* A query that is given up ends its open frames early, so its last batch is not to be seen. */
    if (trace->is_cancelled || cursor->ending < BT_OK)
        return give_up(cursor, trace->is_cancelled ? BT_CANCELLED : cursor->ending);
    return cursor->count ? BT_OK : BT_END;
}

enum bt_status cursor_next_slowly(struct bt_cursor *cursor, const struct cursor_kind *kind,
                                  void *event)
{
    struct bt_trace *trace = cursor->trace;
    if (trace->crew.is_broken)
        return trace_outcome(trace, false);
    if (kind != cursor->kind)
        return trace_fail(trace, BT_BAD_ARGUMENT, "this cursor gives the other kind of event");
    if (trace->is_cancelled)
        return give_up(cursor, BT_CANCELLED);
    enum bt_status status = cursor->taken < cursor->count ? BT_OK : refill(cursor);
    if (!status)
        status = trace_give(trace, event, cursor->batch + cursor->taken * kind->event_size,
                            kind->event_size);
    cursor->taken += !status;
    return status;
}

enum bt_status bt_cursor_seek(struct bt_cursor *cursor, uint64_t time)
{
    /* Only the timeline knows where each part of the trace lies in time. */
    enum bt_status status = time ? trace_need_timeline(cursor->trace) : BT_OK;
    if (status)
        return status;
    if (!stop(cursor))
        return trace_outcome(cursor->trace, false);
    cursor->from = time;
    cursor->ending = BT_OK;
    return BT_OK;
}

void bt_cursor_free(struct bt_cursor *cursor)
{
    if (cursor && stop(cursor))
        free(cursor);
}
