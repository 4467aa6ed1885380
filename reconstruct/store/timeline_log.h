/* Where a producer writes a timeline's events. An event can be amended when its duration, its cause
 * or an outer frame becomes known. Once the log is sealed it never changes, and can be read
 * (reconstruct/store/log_reader.h). */
#ifndef RECONSTRUCT_STORE_TIMELINE_LOG_H
#define RECONSTRUCT_STORE_TIMELINE_LOG_H

#include "base/files/spool.h"
#include "reconstruct/store/log_page.h"
#include "reconstruct/store/timeline.h"

struct timeline_log {
    /* While it is written. */
    struct timeline_event *next, *chunk_end; /* where `count` falls; equal when it must be found */
    uint64_t count;
    struct log_writer *writer;

    /* Once it is sealed. */
    VECTOR(struct log_page) pages; /* by their first keys */
    struct cursor bytes;
    struct spool spool; /* holds those, unless an index does */
};

/* The timeline owns the log. */
struct timeline_log *timeline_log_new(struct timeline *timeline);
/* The same for a log that is no part of the timeline, and that the caller frees. */
struct timeline_log *timeline_log_new_apart(struct workers *workers);
/* Takes NULL. */
void timeline_log_free(struct timeline_log *log);

void timeline_log_turn_chunk(struct timeline_log *log);

/* Adds an event whose every field the caller then fills, and gives its position, which is never 0.
 * A frame or a STRETCH can be amended only while it has TIMELINE_OPEN. */
static inline struct timeline_event *timeline_log_claim(struct timeline_log *log,
                                                        uint64_t *position)
{
    if (log->next == log->chunk_end)
        timeline_log_turn_chunk(log);
    *position = log->count++;
    return log->next++;
}

/* The same with a copy. Returns the position. */
uint64_t timeline_log_append(struct timeline_log *log, const struct timeline_event *event);
/* A position for an event that may come later, through timeline_log_replace. */
uint64_t timeline_log_reserve(struct timeline_log *log);

void timeline_log_replace(struct timeline_log *log, uint64_t position,
                          const struct timeline_event *event);
/* This also takes away TIMELINE_OPEN. */
void timeline_log_set_duration(struct timeline_log *log, uint64_t position, uint64_t duration);
void timeline_log_set_instruction_count(struct timeline_log *log, uint64_t position,
                                        uint64_t count);
void timeline_log_set_certainty(struct timeline_log *log, uint64_t position,
                                enum certainty certainty);
void timeline_log_set_stack(struct timeline_log *log, uint64_t position, uint32_t stack);

/* A place in the log for any number of events that are only known later. */
struct timeline_slot {
    uint64_t position; /* 0 for no slot */
    uint32_t count;
};

struct timeline_slot timeline_log_slot(struct timeline_log *log);
/* Puts `event` in the slot, ahead of those already there. Returns a position to amend it by. */
uint64_t timeline_log_insert(struct timeline_log *log, struct timeline_slot *slot,
                             const struct timeline_event *event);

/* Ends the writing, and notes in the timeline's tracks when they were created and when they exited.
 * Fails if a scratch file did. */
bool timeline_log_seal(struct timeline_log *log, struct error *error);

#endif
