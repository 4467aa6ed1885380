/* Says what a sampled timeline rests on, and what it cannot show. */
#ifndef RECONSTRUCT_SAMPLES_CAVEATS_H
#define RECONSTRUCT_SAMPLES_CAVEATS_H

#include "reconstruct/samples/unwinder.h"
#include "reconstruct/store/timeline.h"

void caveats_of_sampling(struct timeline *timeline, const struct sampling *sampling,
                         uint64_t interval);
/* Call it once every sample is unwound. */
void caveats_of_unwinding(struct timeline *timeline, const struct sampling *sampling,
                          struct stack_endings endings);

#endif
