/* A goroutine that stops again at once shows too little of its stack to be told from others that
 * wait in the same function. Its later returns may show that the guess was wrong; the flow is then
 * read again, with what was learnt. */
#ifndef RECONSTRUCT_GO_HINDSIGHT_H
#define RECONSTRUCT_GO_HINDSIGHT_H

#include "reconstruct/go/evidence.h"

/* Narrows the scheduler's `fits` to the group that an earlier pass found right for this resume. */
void hindsight_apply(struct go_thread *thread, const struct flow_event *landing);
/* Remembers that `goroutine` was chosen over the other `fits`. */
void hindsight_note_guess(struct go_thread *thread, const struct flow_event *landing,
                          struct goroutine *goroutine);
/* The evidence contradicts every one of `fits`. Looks for a guess that explains why. */
void hindsight_learn(struct go_process *process, const struct evidence *evidence);

#endif
