/* Puts threads' events in order of cause. A trace dates an event by the last timing packet before
 * it, so it really happened between that packet and the next. */
#ifndef RECONSTRUCT_GO_ORDER_H
#define RECONSTRUCT_GO_ORDER_H

#include "reconstruct/go/scheduler.h"

/* Holds the thread back until another has caught up, or until the latest time that the present
 * event can have. */
enum model_verdict order_await_cause(struct go_thread *thread);
/* Where time is rough, holds the thread back until the event's likeliest time. Returns whether it
 * did. */
bool order_awaits_turn(struct go_thread *thread);
/* Call it first, on every watched branch. A thread that has waited in vain may be waiting for one
 * that only awaits its turn; that one then goes first, and this returns true. */
bool order_gives_way(struct go_thread *thread, const struct flow_event *event);

/* In a marked binary: the present event wakes or resumes a goroutine, whose last such event is
 * `claim`. If it has waited in vain, that one came too soon, and the next pass will hold it back.
 */
void order_claim(struct go_thread *thread, struct claim *claim, bool is_ready);

#endif
