/* Flow cannot tell apart goroutines that wait at the same place; the runtime's trace can. This
 * moves each slice, with its calls, to the track of the goroutine that really ran. */
#ifndef RECONSTRUCT_JOIN_REASSIGN_GOROUTINES_H
#define RECONSTRUCT_JOIN_REASSIGN_GOROUTINES_H

#include "reconstruct/join/join.h"

/* Rewrites the recording's timeline, and gives its goroutines the runtime's ids. Stores in
 * `tracks`, which is zeroed, our track for each of the Go trace's goroutines that we saw. */
bool reassign_goroutines(const struct join *join, uint32_t *tracks, struct error *error);

#endif
