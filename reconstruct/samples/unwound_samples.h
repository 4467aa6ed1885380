/* Reads a recording's samples in time order, while the workers unwind those that come next. */
#ifndef RECONSTRUCT_SAMPLES_UNWOUND_SAMPLES_H
#define RECONSTRUCT_SAMPLES_UNWOUND_SAMPLES_H

#include "base/workers.h"
#include "reconstruct/samples/unwinder.h"

/* Calls `visit`, on the caller's thread, for each sample but the idle task's. Its chain is then as
 * whole as it can be made. Returns how the unwound stacks ended. */
struct stack_endings
unwound_samples_each(const struct recording *recording, struct workers *workers,
                     void (*visit)(void *context, const struct sideband_event *sample),
                     void *context);

#endif
