/* Puts threads' events in order of cause. A trace dates an event by the last timing packet before
 * it, so it really happened between that packet and the next. */
#ifndef RECONSTRUCT_GO_ORDER_H
#define RECONSTRUCT_GO_ORDER_H

#include "reconstruct/go/scheduler.h"

/* Call it on every watched branch. It finds out whether the process has rough time. */
void order_note_time(struct go_thread *thread, const struct flow_event *event);

/* Holds the thread back until another has caught up, or until the latest time that the present
 * event can have. */
enum model_verdict order_await_cause(struct go_thread *thread);

/* Whether that time has come, and the cause has not. */
static inline bool order_is_last_chance(const struct go_thread *thread)
{
    return thread->flow->has_waited_out;
}

/* Where stop counts say that the cause is still to come, and no trace is missing, holds the thread
 * back even past its latest time. Returns whether it did. */
bool order_awaits_known_cause(struct go_thread *thread);

#endif
