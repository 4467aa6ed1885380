/* Fires when any thread reaches a function or a line, or returns from a slow call. */
#ifndef CAPTURE_FLIGHT_TRIGGER_H
#define CAPTURE_FLIGHT_TRIGGER_H

#include "capture/flight/call_timer.h"
#include "capture/flight/uprobes.h"
#include "capture/system/events.h"

struct trigger_site {
    struct code_place place;
    enum call_step step;
    bool is_go;
};

/* Zeroed memory never fires. */
struct trigger {
    struct location location;
    const char *name;
    uint64_t slower_than;
    VECTOR(struct trigger_site) sites; /* entries first */
    struct map sites_by_address;       /* to a place in `sites`, from 1 */
    size_t breakpoints;                /* how many sites get one; the rest get uprobes */
    bool lacks_breakpoints;            /* as trigger_open has just found */
    struct uprobes uprobes;
    struct call_timer timer;
    struct buffer records;
    uint64_t lost; /* hits */
};

/* With `location` filled, chooses its sites. After a failure too, call trigger_free. */
bool trigger_plan(struct trigger *trigger, const struct record_options *options,
                  struct warnings *warnings, struct error *error);
/* Adds its events to `events`, in ROLE_TRIGGER. */
bool trigger_open(struct trigger *trigger, struct event_set *events, const struct int_list *cpus,
                  struct error *error);
/* If trigger_open ran out of hardware breakpoints, gives the other sites uprobes. Returns whether
 * to open all events again. */
bool trigger_fall_back(struct trigger *trigger, struct error *error);
/* Reads their rings. */
bool trigger_has_fired(struct trigger *trigger, struct event_set *events, struct trigger_hit *hit);
/* Whether trigger_has_fired has more to do at once. */
bool trigger_is_behind(const struct trigger *trigger);
/* With the breakpoints disabled: forgets all hits so far. */
void trigger_reset(struct trigger *trigger, struct event_set *events);
void trigger_free(struct trigger *trigger);

#endif
