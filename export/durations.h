/* What can be said of a function's durations when some of its calls have none that is known. */
#ifndef EXPORT_DURATIONS_H
#define EXPORT_DURATIONS_H

#include "base/json.h"
#include "base/text.h"
#include "decode/itm.h"
#include "reconstruct/store/histogram.h"
#include "reconstruct/store/timeline.h"

#define DURATION_UNKNOWN UINT64_MAX

/* The reason to give wherever a guess leaves a figure unknown. */
extern const char durations_guessed_caveat[];

struct durations {
    const struct timeline *timeline;
    const struct histogram *known;
    uint64_t guessed; /* calls that span a guessed resume */
};

/* Samples show neither a call's entry nor its return. */
static inline bool timeline_has_durations(const struct timeline *timeline)
{
    const struct recording *recording = timeline->recording;
    if (recording_content(recording) == CONTENT_ITM_EVENTS)
        return recording->itm->has_timestamps && !recording->itm->has_samples;
    return recording_content(recording) != CONTENT_SAMPLES;
}

/* That of the known calls; 100 gives the longest. It is DURATION_UNKNOWN if the other calls could
 * move it by more than 5%, whatever they lasted. */
uint64_t durations_percentile(struct durations durations, unsigned percent);

/* These take DURATION_UNKNOWN. */
struct short_text duration_text(const struct timeline *timeline, uint64_t duration);
void duration_json(struct json *json, const char *key, uint64_t duration);

#endif
