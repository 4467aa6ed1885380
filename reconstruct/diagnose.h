/* Says what a decoded trace could not show, and what to do about it. */
#ifndef RECONSTRUCT_DIAGNOSE_H
#define RECONSTRUCT_DIAGNOSE_H

#include "reconstruct/store/timeline.h"
#include "reconstruct/store/totals.h"

/* Warns of the gaps, and adds the caveats that they call for. */
void diagnose_flow(struct timeline *timeline, const struct totals *totals,
                   struct warnings *warnings);
/* Adds the caveats that follow from the kind of recording. */
void diagnose_recording(struct timeline *timeline);

#endif
