/* The critical path of a call: at each moment from its entry to its return, the goroutine or thread
 * that it was waiting for, and what that one was doing. */
#ifndef QUERY_PATH_CRITICAL_PATH_H
#define QUERY_PATH_CRITICAL_PATH_H

#include "query/calls/call_finder.h"

enum path_state {
    PATH_RUNNING,
    PATH_RUNNABLE,
    PATH_SYSCALL,
    PATH_GC,      /* an assist, or a pause for the collector */
    PATH_PAUSED,  /* the world is stopped for another reason */
    PATH_WAITING, /* for a timer, the network, or a waker that is not known */
    PATH_INTERRUPTED,
    PATH_UNSEEN,
    PATH_STATES,
};

struct path_segment {
    uint64_t time, duration;
    uint32_t track;
    uint32_t stack;     /* in the path's own timeline */
    const char *reason; /* of a wait or a pause, or the name of a system call; or NULL */
    enum path_state state;
    enum certainty link; /* of the weakest wake or resume between here and the call's end */
    bool is_stack_later; /* the stack is only that at which the running ended */
};

struct critical_path {
    struct timeline timeline;  /* a copy of the store's, but for `stacks` */
    struct string_table names; /* the reasons that the timeline lacks */
    struct call call;
    const char *title;                    /* of the call, for the caller to set */
    VECTOR(struct path_segment) segments; /* in time order; they add up to the call */
};

/* The path needs freeing even if this fails. */
bool critical_path_find(struct critical_path *path, const struct store *store,
                        const struct call *call, struct error *error);
void critical_path_free(struct critical_path *path);

#endif
