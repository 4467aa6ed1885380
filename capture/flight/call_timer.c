#include "capture/flight/call_timer.h"

#include "base/memory.h"

#include <string.h>

/* A panic or a longjmp leaves a call open for ever. Past this many, all are forgotten. */
enum {
    MAX_OPEN_CALLS = 1 << 18
};

void call_timer_add(struct call_timer *timer, struct call_event event)
{
    vector_push(&timer->pending, event);
}

static void forget_open_calls(struct call_timer *timer)
{
    map_free(&timer->depths);
    map_free(&timer->starts);
}

/* Returns the duration of the call that `event` ends, or 0. An exit takes the newest entry, so an
 * entry that never had an exit makes no call seem slower than it was. */
static uint64_t step(struct call_timer *timer, const struct call_event *event)
{
    if (event->step == CALL_STEPS_LOST || timer->starts.count >= MAX_OPEN_CALLS)
        forget_open_calls(timer);
    uint64_t process = (uint64_t)(uint32_t)event->pid << 32;
    uint64_t depth = map_get(&timer->depths, event->context, process);
    if (event->step == CALL_ENTERED) {
        map_set(&timer->depths, event->context, process, depth + 1);
        map_set(&timer->starts, event->context, process | (depth + 1), event->time);
    }
    if (event->step != CALL_LEFT || !depth)
        return 0;
    uint64_t start = map_get(&timer->starts, event->context, process | depth);
    map_set(&timer->starts, event->context, process | depth, 0);
    map_set(&timer->depths, event->context, process, depth - 1);
    return event->time - start;
}

static int compare_events(const void *left, const void *right)
{
    const struct call_event *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->step, b->step);
}

bool call_timer_find_slow(struct call_timer *timer, uint64_t time, uint64_t limit,
                          struct trigger_hit *hit)
{
    vector_sort(&timer->pending, compare_events);
    struct call_event *events = timer->pending.items;
    size_t done = 0;
    bool found = false;
    for (; !found && done < timer->pending.count && events[done].time <= time; done++) {
        uint64_t duration = step(timer, &events[done]);
        found = duration > limit;
        if (found)
            *hit = (struct trigger_hit){events[done].tid, duration};
    }
    timer->pending.count -= done;
    if (done)
        memmove(events, events + done, timer->pending.count * sizeof *events);
    return found;
}

void call_timer_free(struct call_timer *timer)
{
    forget_open_calls(timer);
    vector_free(&timer->pending);
}
