/* The functions of a stack as Go's source has them, whatever the build has inlined. */
#ifndef RECONSTRUCT_GO_CALLERS_H
#define RECONSTRUCT_GO_CALLERS_H

#include "reconstruct/go/scheduler.h"

struct caller {
    const char *name; /* NULL after the last of a list */
    enum role role;
};

/* The role of the function that calls the anchor, or the inlined copy of one, that the event
 * enters. */
enum role callers_role_of_caller(struct go_process *process, const struct flow_event *event,
                                 enum role anchor);

/* Steps outwards through the known frames of a stack. */
struct caller_walk {
    struct go_process *process;
    const struct call_stack *stack;
    size_t frame;     /* the index of the last caller's frame */
    uint64_t address; /* where that frame resumes; 0 if unknown */
    const struct caller *next;
};

/* `address` follows the instruction that the top frame is at, or is 0. */
struct caller_walk callers_walk(struct go_process *process, const struct call_stack *stack,
                                uint64_t address);
/* NULL at the end. */
const struct caller *callers_next(struct caller_walk *walk);

void callers_free(struct scheduler *scheduler);

#endif
