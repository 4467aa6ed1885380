/* The scheduler's events in one timeline, in a form that can be matched with another's. */
#ifndef RECONSTRUCT_JOIN_STEPS_H
#define RECONSTRUCT_JOIN_STEPS_H

#include "reconstruct/store/timeline.h"

enum step_kind {
    STEP_CREATE,
    STEP_WAKE,
    STEP_START,
    STEP_BLOCK,
    STEP_PREEMPT,
    STEP_SYSCALL,
    STEP_SYSCALL_END,
    STEP_EXIT,
    STEP_GC_BEGIN,
    STEP_GC_END,
    STEP_PAUSE_BEGIN,
    STEP_PAUSE_END,
    STEP_ASSIST_BEGIN,
    STEP_ASSIST_END,
    STEP_KINDS,
};

/* The two sides note an event at different points of the runtime's code, so a thread's events keep
 * their order only within each of these. */
enum strand_kind {
    STRAND_READYING,
    STRAND_RUNNING,
    STRAND_COLLECTING,
    STRANDS,
};

/* Steps are numbered from 1 in the timeline's order; 0 is none. */
struct step {
    uint64_t time;
    uint64_t earliest, latest;         /* the nearest other times in its strand */
    uint32_t goroutine, thread, other; /* tracks; `other` created or woke it */
    uint32_t reason, stack;
    uint32_t next;    /* in its strand */
    uint32_t start;   /* of a wake: the start that it led to */
    uint32_t partner; /* on the other side */
    uint8_t kind, certainty;
    bool
        is_presumed; /* the first sight of a goroutine, which may have been in this state already */
    bool is_inferred; /* a wake that was matched only by its start */
};

struct blind_spot {
    uint64_t from, until;
};

struct step_thread {
    struct {
        uint32_t first, last;
    } strands[STRANDS];
    VECTOR(struct blind_spot) gaps; /* in order, and apart */
    uint32_t partner;               /* a track on the other side */
};

struct steps {
    struct timeline *timeline;
    struct step *items; /* many lie in a scratch file */
    uint32_t count;     /* with the unused item 0 */
    bool is_mapped;
    struct step_thread *threads; /* by track */
    size_t track_count;
    uint64_t first_time, last_time; /* of all steps, kept or not */
};

/* STEP_KINDS if the event is no step. */
enum step_kind step_kind_of(const struct timeline *timeline, const struct timeline_event *event);

/* Keeps the steps of the timeline's first log between two times. `steps` needs freeing even after a
 * failure. */
bool steps_gather(struct steps *steps, struct timeline *timeline, uint64_t from, uint64_t until,
                  struct error *error);
void steps_free(struct steps *steps);

/* Whether a gap on the thread may hide an event at `time`. */
bool steps_are_blind(const struct steps *steps, uint32_t thread, uint64_t time);

static inline const struct step *steps_end(const struct steps *steps)
{
    return steps->items + steps->count;
}

static inline const struct track *steps_track(const struct steps *steps, uint32_t track)
{
    return &steps->timeline->tracks.items[track];
}

static inline const char *steps_reason(const struct steps *steps, const struct step *step)
{
    return string_table_text(&steps->timeline->strings, step->reason);
}

#endif
