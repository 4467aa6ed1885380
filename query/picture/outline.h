/* What a viewer needs of a whole recording at any zoom: when each track was busy, and its instants.
 * It is made in one pass that decodes nothing, and its size is bounded. */
#ifndef QUERY_PICTURE_OUTLINE_H
#define QUERY_PICTURE_OUTLINE_H

#include "query/query.h"

/* Near stretches of work are joined, so a track need not be busy for all of one. */
struct busy_interval {
    uint64_t start, end;
    uint64_t busy; /* in it and in all before it */
};

/* A gap, a note, a counter's value, or the frame of a fault. */
struct instant {
    uint64_t time;
    uint64_t value; /* a counter's; or a duration; or a note's text */
    uint32_t name;  /* a string; for a fault's frame, a function */
    uint8_t kind, detail, flags;
};

struct track_outline {
    VECTOR(struct busy_interval) intervals; /* a thread's take in its goroutines' */
    VECTOR(struct instant) instants;
    uint64_t own_time; /* on its own stack */
};

struct outline {
    struct timeline_sink sink;
    const struct timeline *timeline;
    struct track_outline *tracks;
    uint64_t resolution; /* intervals that are nearer than this are joined */
    size_t interval_count, instant_count;
    bool lacks_instants; /* past a limit, notes and values that crowd each other are left out */
    struct timeline_event fault; /* the last; with no track if there is none */
    uint64_t sample_interval;
    bool has_flow;
};

void outline_make(struct outline *outline, const struct store *store);
void outline_free(struct outline *outline);

/* How long a track had been busy by `time`. `*hint`, which starts at 0, speeds up a series of
 * rising times. */
uint64_t outline_busy_by(const struct track_outline *track, uint64_t time, size_t *hint);

#endif
