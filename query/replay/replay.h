/* Moves through the instructions of one process, in both directions.
 *
 * A point is an instruction that is about to run on a track. Points are in order of time, and those
 * of one time in the order of their stretches, so that all tracks share one "now". Nothing is
 * decoded but the spans that a move passes through. */
#ifndef QUERY_REPLAY_REPLAY_H
#define QUERY_REPLAY_REPLAY_H

#include "query/replay/stretch_index.h"

struct replay_point {
    struct placed_stretch stretch;
    /* Twice the span's count of instructions, plus 1 for one that then ran. One that faulted did
     * not. */
    uint64_t position;
    uint64_t address, time;
    uint64_t code_time; /* see recording_code_time */
    enum isa isa;
    bool is_fault;
};

static inline uint32_t replay_track(const struct replay_point *point)
{
    return point->stretch.of.track;
}

int replay_compare(const struct replay_point *a, const struct replay_point *b);

struct replay {
    const struct store *store;
    int32_t pid;
    struct stretch_index *index;
    struct span_codes *codes;
    struct stretch_frames *frames; /* query/replay/replay_stack.h */

    /* The instructions of the block that was last looked into. */
    VECTOR(uint64_t) addresses;
    uint64_t listed_span, listed_first;
    enum isa listed_isa;
};

/* The store must be of a branch trace, and have no Go trace merged into it. */
void replay_open(struct replay *replay, const struct store *store, int32_t pid);
void replay_close(struct replay *replay);

/* `direction` is 1 or -1 throughout. */

/* Moves one instruction along its track. Returns false at the end of that. `*gap` gets the
 * description of a gap that it passed, or 0. */
bool replay_step(struct replay *replay, struct replay_point *point, int direction, uint32_t *gap);

/* The point of a track that has run `count` instructions, near `time`. */
bool replay_find_count(struct replay *replay, uint32_t track, uint64_t time, uint64_t count,
                       struct replay_point *point);
/* The last point of a track that is not after `now`; or else its first. */
bool replay_find_track(struct replay *replay, uint32_t track, const struct replay_point *now,
                       struct replay_point *point);
/* The same for a time. With `track` 0 it takes the track that ran last by then. */
bool replay_find_time(struct replay *replay, uint32_t track, uint64_t time,
                      struct replay_point *point);

struct replay_search {
    const uint64_t *breakpoints; /* sorted */
    size_t breakpoint_count;
    int direction;
    bool is_alone; /* only the track that it starts on counts */
    bool (*is_cancelled)(void *context);
    void *context;

    uint32_t gap;        /* with REPLAY_AT_GAP: its description */
    uint64_t other_gaps; /* that it passed on other tracks */
};

enum replay_stop {
    REPLAY_AT_BREAKPOINT,
    REPLAY_AT_GAP, /* the last point before one on the track that it started on */
    REPLAY_AT_FAULT,
    REPLAY_AT_END, /* of that track */
    REPLAY_CANCELLED,
};

/* Moves `point` to the next stop. If it is cancelled, the point stays. */
enum replay_stop replay_run(struct replay *replay, struct replay_search *search,
                            struct replay_point *point);

#endif
