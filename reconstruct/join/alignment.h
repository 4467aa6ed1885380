/* Matches the steps of paired threads, in order. Two match if they are of one kind, and the Go
 * trace's timestamp falls between the steps before and after ours. Reasons and ids only break ties,
 * so that a match can disagree on them. */
#ifndef RECONSTRUCT_JOIN_ALIGNMENT_H
#define RECONSTRUCT_JOIN_ALIGNMENT_H

#include "reconstruct/join/join.h"

/* Sets every step's partner. The join's blur widens the time that a timestamp must fall in, and
 * `slack` widens it further for a match of less worth. */
void align_steps(struct join *join, uint64_t slack);

#endif
