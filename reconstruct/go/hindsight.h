/* A goroutine that stops again at once shows too little of its stack to be told from others that
 * wait in the same function. Its later returns may show that the guess was wrong; the flow is then
 * read again, with what was learnt. So it is when rough times have put two threads in the wrong
 * order. */
#ifndef RECONSTRUCT_GO_HINDSIGHT_H
#define RECONSTRUCT_GO_HINDSIGHT_H

#include "reconstruct/go/evidence.h"

/* Narrows the scheduler's `fits` to the group that an earlier pass found right for this resume.
 * Returns false if it found that none is. */
bool hindsight_apply(struct go_thread *thread, const struct flow_event *landing);
/* Remembers that `goroutine` was chosen over the other `fits`. `is_weak`: the run queues did not
 * settle it. */
void hindsight_note_guess(struct go_thread *thread, const struct flow_event *landing,
                          struct goroutine *goroutine, bool is_weak);
/* Its returns have gone past the frames that its guesses were about. */
void hindsight_forget_guesses(struct goroutine *goroutine);
/* If the evidence contradicts the goroutine that the thread took from a queue, or every one of
 * `fits`, looks for a guess that explains why. */
void hindsight_learn(struct go_thread *thread, const struct evidence *evidence, enum fit fit);

/* Has the next pass hold the claim's event back until this time. */
void hindsight_hold_back(struct go_process *process, const struct claim *claim, uint64_t until);
/* That time for the thread's present event, or 0. */
uint64_t hindsight_delay(const struct go_thread *thread);

/* Each gogo counts, so that a mistake is weighed by how long it lasted. */
static inline void hindsight_count_slice(struct goroutine *goroutine)
{
    struct hindsight *hindsight = goroutine->process->scheduler->ledger->options->hindsight;
    goroutine->slices++;
    if (hindsight)
        hindsight->slices++;
}

/* With its thread, this names an event in every pass. */
static inline uint64_t hindsight_moment(const struct flow_event *event)
{
    return event->time ^ event->instructions << 40;
}

#endif
