/* Puts each thread's scheduling states and system calls on its track. */
#ifndef RECONSTRUCT_KERNEL_EVENTS_H
#define RECONSTRUCT_KERNEL_EVENTS_H

#include "reconstruct/store/timeline.h"

/* Whether the kernel's records say when the threads of a branch trace ran. If not, the flow's own
 * extent does. */
bool kernel_events_cover(const struct recording *recording);
/* Adds a log to a timeline that is already filled. */
bool kernel_events_add(struct timeline *timeline, struct error *error);

#endif
