/* Puts threads' events in order of cause. A trace dates an event by the last timing packet before
 * it, so it really happened between that packet and the next. */
#ifndef RECONSTRUCT_GO_ORDER_H
#define RECONSTRUCT_GO_ORDER_H

#include "reconstruct/go/scheduler.h"

/* Whether two threads can each seem first to wake or resume one goroutine. */
static inline bool order_is_guessed(const struct go_process *process)
{
    return process->has_rough_time && !process->counts_stops;
}

/* Holds the thread back until another has caught up, or until the latest time that the present
 * event can have. `can_settle`: going on without the cause would spoil no stack. */
enum model_verdict order_await_cause(struct go_thread *thread, bool can_settle);
/* Whether it is no use to wait for the present event's cause any longer. */
static inline bool order_is_last_chance(const struct go_thread *thread)
{
    return thread->flow->has_waited_out || thread->must_settle;
}
/* Where order is guessed, holds the thread back until the event's likeliest time. Returns whether
 * it did. `sequel`, unless NULL, is where the thread runs the goroutine that it now wakes. */
bool order_awaits_turn(struct go_thread *thread, const struct flow_event *sequel);
/* Call it first, on every watched branch. A thread that has waited in vain may be waiting for one
 * that only awaits its turn, or that can settle; that one then goes first, and this returns true.
 */
bool order_gives_way(struct go_thread *thread, const struct flow_event *event);
/* Call it last, unless the event waits. */
static inline void order_pass(struct go_thread *thread)
{
    thread->turn = TURN_NONE;
    thread->can_settle = thread->must_settle = false;
}

/* The last resort of a thread that needs the goroutine which `holder` still runs: holds it back,
 * even past its latest time. Returns whether it did. */
bool order_awaits_stop(struct go_thread *thread, struct go_thread *holder);

/* In a marked binary: the present event has waited in vain to wake or resume a goroutine. So the
 * last such event, `claim`, came too soon, and the next pass will hold it back. */
void order_blame(struct go_thread *thread, const struct claim *claim);
/* The present event takes the place of `claim`, which it blames unless the goroutine was ready. */
void order_claim(struct go_thread *thread, struct claim *claim, bool is_ready);

#endif
