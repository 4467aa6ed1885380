/* Infers which goroutine a thread resumes: from the run queues, with the stack's evidence
 * overruling them. */
#ifndef RECONSTRUCT_GO_INFERENCE_IDENTITY_H
#define RECONSTRUCT_GO_INFERENCE_IDENTITY_H

#include "reconstruct/go/inference/evidence.h"

struct resumption {
    struct goroutine *goroutine;
    struct token *token; /* NULL if none led here */
    enum certainty certainty, waker_certainty;
    bool is_stale;            /* its stack has changed unseen */
    bool is_misfit;           /* the top of its stack is of another slice */
    struct evidence evidence; /* to rebuild a misfit from */
};

/* `landing` is gogo's jump. Returns false if it has held the thread back, to wait for others. */
bool identity_infer(struct go_thread *thread, const struct flow_event *landing,
                    struct resumption *resumption);

#endif
