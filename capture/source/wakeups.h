/* A wake-up is an event of the waker, which can be any thread. So they are recorded on whole CPUs,
 * and this keeps those of the recorded threads. */
#ifndef CAPTURE_SOURCE_WAKEUPS_H
#define CAPTURE_SOURCE_WAKEUPS_H

#include "base/map.h"
#include "capture/target/change.h"

/* Zeroed memory knows no thread. */
struct wakeup_filter {
    size_t woken_offset; /* of the woken thread's id in the tracepoint's data */
    struct map threads;
    VECTOR(int32_t) exited;
    struct map named_wakers;
};

void wakeup_filter_follow(struct wakeup_filter *filter, const struct process_change *change);
/* Whether a sched_waking sample wakes a recorded thread. It visits the name of a new outsider. */
bool wakeup_filter_keeps(struct wakeup_filter *filter, const struct kernel_record *sample,
                         change_visitor *visit, void *context);
/* Call it after a pass over all rings, when no wake-up of an exited thread is left in them. */
void wakeup_filter_end_round(struct wakeup_filter *filter);
void wakeup_filter_free(struct wakeup_filter *filter);

#endif
