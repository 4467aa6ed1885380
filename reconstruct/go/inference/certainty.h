/* Whether an inferred resume could have been of any other goroutine. */
#ifndef RECONSTRUCT_GO_INFERENCE_CERTAINTY_H
#define RECONSTRUCT_GO_INFERENCE_CERTAINTY_H

#include "reconstruct/go/inference/evidence.h"

/* For a goroutine among the scheduler's `fits`. */
bool certainty_is_only_fit(const struct goroutine *goroutine);
/* Counts a goroutine's first start at `entry`. Which creation it belongs to is certain only if no
 * other goroutine with that entry was waiting to start. */
bool certainty_starts_alone(struct go_process *process, uint64_t entry);
/* If a guess has swapped two goroutines, they are swapped back when one returns to the frame where
 * their stacks differ. That link counts as guessed too, although only one goroutine fits. */
void certainty_update_doubt(struct goroutine *goroutine, const struct evidence *evidence);

#endif
