/* A launcher is a start function that only runs a function which it was given, as those of
 * WaitGroup.Go and errgroup do. People know such a goroutine by that function. */
#ifndef RECONSTRUCT_GO_CODE_LAUNCHERS_H
#define RECONSTRUCT_GO_CODE_LAUNCHERS_H

#include "decode/watch.h"
#include "reconstruct/store/timeline.h"

/* Watches their indirect calls, as SITE_LAUNCH. */
void launchers_declare(const struct image *image, struct watch_list *list);
/* Sets the track's `work`, if it has none and `caller` is the launcher that it started in. */
void launchers_note_call(struct timeline *timeline, uint32_t track, uint32_t caller,
                         uint32_t callee);
/* The same from the stacks of a sealed timeline that has no calls. */
void launchers_read_stacks(struct timeline *timeline);

#endif
