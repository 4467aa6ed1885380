/* Keeps the inlined calls of a stack's top frame in step with where flow is. */
#ifndef RECONSTRUCT_NATIVE_INLINED_H
#define RECONSTRUCT_NATIVE_INLINED_H

#include "reconstruct/stacks/call_stack.h"

struct inliner *inliner_new(struct ledger *ledger);
/* Takes NULL. */
void inliner_free(struct inliner *inliner);

/* Call it once `event` has been applied to `stack`. */
void inliner_follow(struct inliner *inliner, struct call_stack *stack,
                    const struct flow_event *event);

#endif
