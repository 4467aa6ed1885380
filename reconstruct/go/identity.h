/* Decides which goroutine a thread resumes. */
#ifndef RECONSTRUCT_GO_IDENTITY_H
#define RECONSTRUCT_GO_IDENTITY_H

#include "reconstruct/go/scheduler.h"

struct resumption {
    struct goroutine *goroutine;
    struct token *token; /* NULL if none led here */
    enum certainty certainty, waker_certainty;
    bool is_stale; /* its stack has changed unseen */
};

/* `landing` is gogo's jump. These return false if it is worth waiting for other threads first. */

/* From the run queues, with the stack's evidence overruling them. */
bool identity_infer(struct go_thread *thread, const struct flow_event *landing,
                    struct resumption *resumption);
/* From the id that a marked binary spelled. */
bool identity_look_up(struct go_thread *thread, const struct flow_event *landing,
                      struct resumption *resumption);

#endif
