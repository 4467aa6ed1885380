/* How samples relate to time: how far apart they come, and how much each one weighs. */
#ifndef RECONSTRUCT_SAMPLES_PACE_H
#define RECONSTRUCT_SAMPLES_PACE_H

#include "decode/sideband.h"

struct pace {
    uint64_t interval;       /* in nanoseconds; never 0 */
    double weight_of_period; /* nanoseconds for each cycle; for other events, 1 */
};

/* Measures what the event's settings do not say. */
struct pace pace_of(const struct recording *recording, const struct sampling *sampling);
/* In nanoseconds; or, for PERIOD_EVENTS, the count itself. */
uint64_t pace_weight(const struct pace *pace, uint64_t period);

#endif
