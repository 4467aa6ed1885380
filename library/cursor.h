/* A cursor's task fills a batch of events and pauses, and the caller takes them one by one. */
#ifndef LIBRARY_CURSOR_H
#define LIBRARY_CURSOR_H

#include "library/trace.h"

enum {
    CURSOR_BATCH = 16384
};

struct cursor_kind {
    size_t event_size;
    /* Adds every event from the cursor's time on. It leaves a failure in the trace's error. */
    bool (*produce)(struct bt_cursor *cursor);
};

struct bt_cursor {
    struct task task;
    struct bt_trace *trace;
    const struct cursor_kind *kind;
    uint32_t argument; /* of the call that opened it */
    uint64_t from;
    bool is_stopping;
    enum bt_status ending; /* BT_OK until the task has ended */
    size_t taken, count;
    _Alignas(uint64_t) char batch[];
};

enum bt_status cursor_open(struct bt_trace *trace, const struct cursor_kind *kind,
                           uint32_t argument, struct bt_cursor **cursor);
enum bt_status cursor_next_slowly(struct bt_cursor *cursor, const struct cursor_kind *kind,
                                  void *event);

/* Inline, so that the usual copy has a fixed size. Each event of a batch has its size set. */
static inline enum bt_status cursor_next(struct bt_cursor *cursor, const struct cursor_kind *kind,
                                         void *event)
{
    if (cursor->trace->crew.is_broken || cursor->trace->is_cancelled ||
        cursor->taken >= cursor->count || cursor->kind != kind ||
        *(const size_t *)event != kind->event_size)
        return cursor_next_slowly(cursor, kind, event);
    memcpy(event, cursor->batch + cursor->taken++ * kind->event_size, kind->event_size);
    return BT_OK;
}

/* For the task: room for one more event. */
static inline void *cursor_add(struct bt_cursor *cursor)
{
    if (cursor->count == CURSOR_BATCH) {
        if (!cursor->is_stopping)
            task_pause(&cursor->task);
        cursor->count = 0;
    }
    return cursor->batch + cursor->count++ * cursor->kind->event_size;
}

#endif
