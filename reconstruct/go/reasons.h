/* Why a goroutine parks, in the words of the runtime's own trace, and why one is woken. */
#ifndef RECONSTRUCT_GO_REASONS_H
#define RECONSTRUCT_GO_REASONS_H

#include "reconstruct/go/scheduler.h"

struct reason {
    const char *text;
    enum wait_kind kind;
};

extern const struct reason reason_of_coroutine;

/* For a goroutine whose stack ends in gopark's call of mcall. */
struct reason reason_of_park(const struct goroutine *goroutine);

struct wake_reason {
    unsigned kinds;       /* of wait that it can end */
    bool is_newest_first; /* it wakes the last of the waiters */
};

/* For a thread that is waking a goroutine at `address`. The function that called for it tells. */
struct wake_reason reason_of_wake(const struct go_thread *thread, uint64_t address);
/* The same, for a thread that is calling a function with this role. */
struct wake_reason reason_of_wake_by(const struct go_thread *thread, enum role role,
                                     uint64_t address);

#endif
