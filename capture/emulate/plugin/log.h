/* The calling thread's log in the journal. Once the journal is full or closed, entries are dropped.
 */
#ifndef CAPTURE_EMULATE_PLUGIN_LOG_H
#define CAPTURE_EMULATE_PLUGIN_LOG_H

#include "capture/emulate/journal_format.h"

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

struct thread_log {
    uint32_t *next, *end;
    uint64_t time;   /* of the last entry */
    uint32_t number; /* 0 until log_start */
    bool has_ended;
};

extern _Thread_local struct thread_log thread_log;
extern struct journal_header *journal;

/* Maps the journal, and keeps no descriptor that the program could see or close. */
bool log_attach(const char *path);
void log_start(enum start_reason reason, uint32_t parent);

static inline uint64_t log_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Returns zeroed room for a note of `size` bytes, or NULL. Fill all but its header, then commit. */
void *log_reserve(size_t size);
void log_commit(struct note *note, enum note_kind kind, uint64_t time);
void log_number(enum note_kind kind, uint64_t time, uint32_t number);

static inline void log_block(uint32_t number)
{
    struct thread_log *log = &thread_log;
    uint64_t now = log_clock(), delta = now - log->time;
    if (delta < JOURNAL_DELTA_LIMIT && number < JOURNAL_BLOCK_LIMIT && log->next != log->end) {
        *log->next++ = number << JOURNAL_DELTA_BITS | (uint32_t)delta;
        log->time = now;
    } else {
        log_number(NOTE_BLOCK, now, number);
    }
}

#endif
