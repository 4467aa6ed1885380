/* Follows a thread's coming calls and returns, and stops at whatever leaves them in another way. A
 * call that folds leaves no mark on it. Start zeroed, but for `threads` and `roles`. */
#ifndef RECONSTRUCT_NATIVE_PREVIEW_H
#define RECONSTRUCT_NATIVE_PREVIEW_H

#include "reconstruct/native/roles.h"
#include "reconstruct/stacks/threads.h"

enum preview_stop {
    PREVIEW_END,    /* later events may be of another stack */
    PREVIEW_RETURN, /* from a frame that was open when the preview began */
    PREVIEW_JUMP,   /* as longjmp's */
    PREVIEW_MISFIT, /* a return that is not to the last call */
};

struct preview {
    struct threads *threads;
    struct native_roles *roles;
    struct lookahead lookahead;
    const struct flow_event *event; /* that it stopped at */
    struct frame_list calls;        /* made since it began, and open; only function and resume */
    size_t fewest_calls;            /* since the last stop */
    bool is_off, is_in_retpoline;
};

/* Starts after the thread's present event. */
void preview_begin(struct preview *preview, const struct flow_thread *thread);
enum preview_stop preview_next(struct preview *preview);
void preview_release(struct preview *preview);

#endif
