/* Whether an inferred resume could have been of any other goroutine. */
#ifndef RECONSTRUCT_GO_INFERENCE_CERTAINTY_H
#define RECONSTRUCT_GO_INFERENCE_CERTAINTY_H

#include "reconstruct/go/inference/evidence.h"

/* For a goroutine among the scheduler's `fits`. */
bool certainty_is_only_fit(const struct goroutine *goroutine);
/* Counts a first start at `entry`. It is only sure to belong to its creation if no twin was created
 * beside it. */
bool certainty_starts_alone(struct go_process *process, uint64_t entry);
/* Two that a guess has swapped are swapped back when a slice returns to where their stacks part.
 * That link is as wrong as the guess, although only one goroutine fits. */
void certainty_update_doubt(struct goroutine *goroutine, const struct evidence *evidence);

#endif
