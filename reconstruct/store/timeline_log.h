/* Where a producer writes a timeline's events. It spills to a scratch file, so memory does not
 * follow its length, and it can be amended with hindsight. A view merges the logs by time. */
#ifndef RECONSTRUCT_STORE_TIMELINE_LOG_H
#define RECONSTRUCT_STORE_TIMELINE_LOG_H

#include "reconstruct/store/timeline.h"

/* The timeline owns the log. */
struct timeline_log *timeline_log_new(struct timeline *timeline);
void timeline_log_free(struct timeline_log *log);

/* Returns the event's position, which is never 0. */
uint64_t timeline_log_append(struct timeline_log *log, const struct timeline_event *event);
/* The same, for a caller that fills every field in place, which is quicker. */
struct timeline_event *timeline_log_claim(struct timeline_log *log, uint64_t *position);
/* Takes back the event at `position` if it is the last. Returns whether it was. */
bool timeline_log_retract(struct timeline_log *log, uint64_t position);
/* Replaces the event, or the empty slot, at `position`. */
void timeline_log_replace(struct timeline_log *log, uint64_t position,
                          const struct timeline_event *event);
/* Gives the event at `position` its duration. */
void timeline_log_set_duration(struct timeline_log *log, uint64_t position, uint64_t duration);

void timeline_log_set_certainty(struct timeline_log *log, uint64_t position,
                                enum certainty certainty);
/* Gives it its stack. */
void timeline_log_set_stack(struct timeline_log *log, uint64_t position, uint32_t stack);

/* A place in the log for events that are only known later. */
struct timeline_slot {
    uint64_t position; /* 0 for no slot */
    uint64_t first;
};

struct timeline_slot timeline_log_reserve(struct timeline_log *log);
/* Puts `event` in the slot, ahead of those already there. Returns its position. */
uint64_t timeline_log_insert(struct timeline_log *log, struct timeline_slot *slot,
                             const struct timeline_event *event);

/* Reports whether every write has succeeded. */
bool timeline_log_check(const struct timeline_log *log, struct error *error);

/* Sends every event to `sink`, as it was written. */
bool timeline_log_play(const struct timeline_log *log, struct timeline_sink *sink,
                       struct error *error);

/* The log must not change while it is read. */
struct timeline_reader *timeline_reader_new(const struct timeline_log *log);
/* Gives the next events, valid until the next call. Returns how many; 0 at the end. */
size_t timeline_reader_next(struct timeline_reader *reader, const struct timeline_event **events);
/* Frees the reader, and reports whether every read succeeded. */
bool timeline_reader_close(struct timeline_reader *reader, struct error *error);

#endif
