/* What each event of flow does to a stack. A return that fits no frame is repaired at the nearest
 * one and counted, so depth never drifts. */
#ifndef RECONSTRUCT_STACKS_UNWIND_H
#define RECONSTRUCT_STACKS_UNWIND_H

#include "reconstruct/stacks/call_stack.h"

void unwind_apply(struct ledger *ledger, struct call_stack *stack, const struct flow_event *event);

/* Finds the innermost frame, at any level, that resumes at `address`. A suspended one must also
 * suit the ledger's witness, since a later call from the same place returns there too. */
bool unwind_find_resume(const struct ledger *ledger, const struct call_stack *stack,
                        uint64_t address, size_t *index);

#endif
