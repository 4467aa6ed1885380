#include "export/durations.h"

#include "export/names.h"

#define TOLERANCE 0.05

const char durations_guessed_caveat[] =
    "some durations are unknown: a call that spans a guessed resume may be paired with another "
    "call's return; a marked program or --go-trace gives them";

uint64_t durations_percentile(struct durations durations, unsigned percent)
{
    const struct histogram *known = durations.known;
    if (!timeline_has_durations(durations.timeline))
        return DURATION_UNKNOWN;
    uint64_t value = percent == 100 ? known->max : histogram_percentile(known, percent);
    if (!durations.guessed)
        return value;

    /* The extremes are that every guessed call was the shortest, and that each was the longest. */
    uint64_t count = histogram_count(known);
    uint64_t rank = histogram_rank(count + durations.guessed, percent);
    uint64_t least = rank > durations.guessed ? histogram_at(known, rank - durations.guessed) : 0;
    uint64_t most = rank <= count ? histogram_at(known, rank)
                                  : durations.timeline->end - durations.timeline->start;
    bool holds = (double)least >= (double)value * (1 - TOLERANCE) &&
                 (double)most <= (double)value * (1 + TOLERANCE);
    return holds ? value : DURATION_UNKNOWN;
}

struct short_text duration_text(const struct timeline *timeline, uint64_t duration)
{
    return duration == DURATION_UNKNOWN ? (struct short_text){"unknown"}
                                        : cost_text(timeline, duration);
}

void duration_json(struct json *json, const char *key, uint64_t duration)
{
    if (duration == DURATION_UNKNOWN)
        json_string(json, key, NULL);
    else
        json_number(json, key, duration);
}
