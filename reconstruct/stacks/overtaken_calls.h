/* A model can move a thread's time on, past calls that the survey has already counted. On the
 * timeline those calls then take less time, and the totals must agree with it. */
#ifndef RECONSTRUCT_STACKS_OVERTAKEN_CALLS_H
#define RECONSTRUCT_STACKS_OVERTAKEN_CALLS_H

#include "reconstruct/stacks/threads.h"

/* Zeroed memory is ready. */
struct overtaken_calls {
    struct fold *fold;
    VECTOR(uint8_t) traits;     /* none, for every function */
    VECTOR(uint32_t) enclosing; /* the functions around a call, by depth */
    VECTOR(uint32_t) open;      /* by function: how many of those it is */
};

/* Takes from the totals what the calls folded before `event` ran before the thread's time. Returns
 * how much less time they take for that. */
uint64_t overtaken_calls_discount(struct overtaken_calls *overtaken, struct ledger *ledger,
                                  const struct flow_thread *thread, const struct flow_event *event);
void overtaken_calls_free(struct overtaken_calls *overtaken);

#endif
