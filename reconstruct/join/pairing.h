/* Which thread of a Go trace is which of the recording. A container gives them other ids. */
#ifndef RECONSTRUCT_JOIN_PAIRING_H
#define RECONSTRUCT_JOIN_PAIRING_H

#include "reconstruct/join/join.h"

/* Sets each thread's partner, and the join's process, by the join's clock. */
void pair_threads(struct join *join, uint64_t slack);

#endif
