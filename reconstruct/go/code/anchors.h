/* The functions and instructions of Go's runtime that the model goes by. It keys on names and on
 * what instructions do, never on line numbers, which change with every release. */
#ifndef RECONSTRUCT_GO_CODE_ANCHORS_H
#define RECONSTRUCT_GO_CODE_ANCHORS_H

#include "decode/watch.h"
#include "image/functions.h"

enum role {
    ROLE_NONE,

    /* Calls of these are watched. The first group only ever runs on a goroutine. */
    ROLE_MCALL,
    ROLE_MORESTACK,
    ROLE_ENTER_SYSCALL,
    ROLE_EXIT_SYSCALL,
    ROLE_PANIC,
    ROLE_ASYNC_PREEMPT,
    ROLE_SIGPANIC,
    ROLE_ASSIST,
    ROLE_ASSIST_WORK,
    ROLE_GC_BEGIN,
    ROLE_ACQUIRE_SEMAPHORE,
    /* The second only on a thread's own stack. */
    ROLE_SCHEDULER_INIT,
    ROLE_THREAD_START,
    ROLE_SCHEDULE,
    ROLE_EXECUTE,
    ROLE_PARK,
    ROLE_GOSCHED,
    ROLE_GOYIELD,
    ROLE_PREEMPT_PARK,
    ROLE_EXIT,
    ROLE_DESTROY,
    ROLE_SWITCH_COROUTINE,
    ROLE_SYSCALL_WITHOUT_PROC,
    ROLE_RECOVERY,
    ROLE_STOP_LOCKED,
    ROLE_START_LOCKED,
    ROLE_STEAL_WORK,
    ROLE_DROP_THREAD,
    /* The third on either. */
    ROLE_CALLBACK,
    ROLE_CREATE,
    ROLE_SEND,
    ROLE_RECEIVE,
    ROLE_DEQUEUE_WAITER,
    ROLE_READY,
    ROLE_QUEUE_OVERFLOW,
    ROLE_QUEUE_BATCH,
    ROLE_ACQUIRE_PROC,
    ROLE_RELEASE_PROC,
    ROLE_HAND_OFF_PROC,
    ROLE_STOP_WORLD,
    ROLE_START_WORLD,
    ROLE_COPY_STACK,
    ROLE_SET_LABELS,

    /* These are only recognised on the stack. */
    ROLE_GOGO,
    ROLE_GOSCHED_CALLER,
    ROLE_SYSTEM_STACK,
    ROLE_SYSCALL_PROLOGUE,
    ROLE_CLOSE,
    ROLE_RELEASE_SEMAPHORE,
    ROLE_RELEASE_ASSISTS,
    ROLE_NOTIFY,
    ROLE_TIMER,
    ROLE_MUTEX_LOOP,
    ROLE_MUTEX_HAND_OVER,
    ROLE_WAIT_GROUP,
    ROLE_NEW_COROUTINE,
    ROLE_NEW_STACK,
    ROLE_GOPARK,
    ROLE_GO_STATEMENT,
};

static inline bool role_is_watched(enum role role)
{
    return role != ROLE_NONE && role < ROLE_GOGO;
}

/* The tags of watched instructions. */
enum site {
    SITE_NONE,
    SITE_GOGO,
    SITE_STUB,        /* of a marked binary */
    SITE_REGAIN_PROC, /* after a system call, its old P has been another thread's meanwhile */
    SITE_COUNT_STOP,  /* the runtime raises the count that a marked binary spells */
    SITE_UNWIND,      /* a panic steps out by one frame, in search of deferred calls */
    SITE_LAUNCH,      /* a launcher calls the function that it was given */
    /* The rest are steps of the run queues. */
    SITE_PUT_NEXT,
    SITE_PUT_RING,
    SITE_PUT_GLOBAL,
    SITE_GET_NEXT,
    SITE_GET_RING,
    SITE_GET_GLOBAL,
    SITE_STEAL_NEXT,
    SITE_STEAL_RING,
    SITE_STEAL_COPY,  /* once for each that it tries to take */
    SITE_WAKE_TO_RUN, /* a wake that bypasses `ready`, for this thread to run */
    SITE_WAKE_TO_BATCH,
    SITE_BATCH_TO_GLOBAL, /* one of them is set aside for that queue */
    SITE_PUT_BATCH,       /* and they join it */
    SITE_GET_ASSIST,      /* from the line of those that wait for GC credit */
    SITE_PUT_ASSIST,      /* back at its end, for want of enough */
};

/* The other tags join one of these to a watched role: an inlined copy of it begins or ends. */
enum {
    TAG_ENTERS_COPY = 64,
    TAG_LEAVES_COPY = 128,
};
_Static_assert((int)ROLE_GOGO <= TAG_ENTERS_COPY, "a watched role must fit a tag");

/* As struct runtime_model's `declare`. */
void anchors_declare(const struct image *image, struct watch_list *list);
enum role anchors_role_of(const struct function *function);
enum role anchors_role_named(const char *name);

#endif
