/* Start functions, as the two sides of a join name them. */
#ifndef RECONSTRUCT_JOIN_START_NAMES_H
#define RECONSTRUCT_JOIN_START_NAMES_H

#include "reconstruct/join/join.h"

/* The start function of a goroutine of either side, spelled so that the two can be compared; or ""
 * if that side does not know it. The caller frees it. */
char *start_name_of(const struct join *join, const struct steps *side, uint32_t track);

#endif
