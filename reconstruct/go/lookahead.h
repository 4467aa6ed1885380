/* What a thread's coming flow shows of the scheduler's next steps. */
#ifndef RECONSTRUCT_GO_LOOKAHEAD_H
#define RECONSTRUCT_GO_LOOKAHEAD_H

#include "reconstruct/go/scheduler.h"

enum bearing {
    BEARING_SCHEDULER, /* it runs no goroutine */
    BEARING_GOROUTINE, /* it runs one, which may or may not be in a system call */
    BEARING_RUNNING,
    BEARING_SYSCALL,
};

/* What a thread whose past is unknown is doing as it arrives. It meets the thread's Go code. */
enum bearing go_lookahead_find_bearing(struct go_thread *thread, const struct flow_event *arrival);

/* Whether the thread can be about to call `ready`. */
bool go_lookahead_may_wake(struct go_thread *thread);

/* Whether the compare-and-swap on a run queue that `lookahead` has just passed succeeds, so that
 * its thread runs what it took. */
bool go_lookahead_shows_success(struct scheduler *scheduler, struct lookahead lookahead);

#endif
