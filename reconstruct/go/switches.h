/* A thread's moves between its own stack and its goroutines'. */
#ifndef RECONSTRUCT_GO_SWITCHES_H
#define RECONSTRUCT_GO_SWITCHES_H

#include "reconstruct/go/scheduler.h"

/* mcall or morestack: the goroutine's stack is set aside. */
void switches_leave(struct go_thread *thread, const struct flow_event *event);
/* The goroutine that was set aside stops. `role` says how, and `caller` called that function. */
void switches_stop(struct go_thread *thread, enum role role, enum role caller);
/* The runtime begins to move the goroutine that was set aside to a larger stack. That shows as a
 * frame of the goroutine's, until it goes on. */
void switches_begin_growth(struct go_thread *thread);
/* gogo's jump. */
enum model_verdict switches_land(struct go_thread *thread, const struct flow_event *event);

/* Works out what a thread is running, at its first arrival or after a gap. */
void switches_find_bearings(struct go_thread *thread, const struct flow_event *arrival);
/* The goroutine whose stack the thread is on, which is made up if none is known. */
struct goroutine *switches_need_goroutine(struct go_thread *thread, const struct flow_event *event);

/* A thread that Go did not start calls into Go, and returns from there. */
void switches_begin_callback(struct go_thread *thread);
void switches_end_callback(struct go_thread *thread);
/* It is calling semacquire1. */
void switches_ask_semaphore(struct goroutine *goroutine);

#endif
