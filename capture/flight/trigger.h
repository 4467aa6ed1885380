/* Fires when a function is called, or when a call of it is slow, on any thread. */
#ifndef CAPTURE_FLIGHT_TRIGGER_H
#define CAPTURE_FLIGHT_TRIGGER_H

#include "capture/events.h"
#include "capture/flight/call_edges.h"
#include "capture/flight/call_timer.h"
#include "capture/target/locate.h"

/* Zeroed memory never fires. */
struct trigger {
    const char *name;
    uint64_t slower_than;
    uint64_t bias;
    struct call_edges edges;
    struct call_timer timer;
    struct buffer records;
    uint64_t lost; /* breakpoint hits */
};

/* Chooses where its breakpoints go. After a failure too, call trigger_free. */
bool trigger_plan(struct trigger *trigger, const struct record_options *options,
                  const struct located_function *function, struct warnings *warnings,
                  struct error *error);
/* Adds its breakpoints to `events`, in ROLE_TRIGGER. */
bool trigger_open(const struct trigger *trigger, struct event_set *events,
                  const struct int_list *cpus, struct error *error);
/* Reads their rings. */
bool trigger_has_fired(struct trigger *trigger, struct event_set *events, struct trigger_hit *hit);
/* Whether trigger_has_fired has more to do at once. */
bool trigger_is_behind(const struct trigger *trigger);
/* With the breakpoints disabled: forgets all hits so far. */
void trigger_reset(struct trigger *trigger, struct event_set *events);
void trigger_free(struct trigger *trigger);

#endif
