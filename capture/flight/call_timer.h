/* Pairs the entries and exits of one function, to time its calls. */
#ifndef CAPTURE_FLIGHT_CALL_TIMER_H
#define CAPTURE_FLIGHT_CALL_TIMER_H

#include "base/map.h"
#include "capture/record.h"

enum call_step {
    CALL_STEPS_LOST, /* after which no open call can be trusted */
    CALL_ENTERED,
    CALL_LEFT,
};

struct call_event {
    enum call_step step;
    uint64_t time;
    int32_t pid, tid;
    uint64_t context; /* whose stack the call is on: a thread, or a goroutine */
};

/* Zeroed memory has no open calls. */
struct call_timer {
    VECTOR(struct call_event) pending;
    struct map depths; /* (context, pid) -> its open calls */
    struct map starts; /* (context, pid and depth) -> time */
};

/* Takes events in any order. */
void call_timer_add(struct call_timer *timer, struct call_event event);
/* Works through the events up to `time`, all of which must have been added. Returns true at the
 * first call that took longer than `limit`. */
bool call_timer_find_slow(struct call_timer *timer, uint64_t time, uint64_t limit,
                          struct trigger_hit *hit);
/* Leaves it empty. */
void call_timer_free(struct call_timer *timer);

#endif
