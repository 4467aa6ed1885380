/* A Go trace is a series of generations, each with its own tables. This indexes one of them. */
#ifndef DECODE_GOTRACE_GENERATION_H
#define DECODE_GOTRACE_GENERATION_H

#include "base/map.h"
#include "base/vector.h"
#include "decode/gotrace/event.h"

struct gotrace_batch {
    uint64_t thread, ticks;
    struct cursor events;
};

/* Zeroed memory is empty. Everything points into the file. */
struct gotrace_generation {
    uint64_t number;
    struct cursor bytes;
    double tick;                          /* in nanoseconds */
    uint64_t date, date_ticks;            /* nanoseconds since 1970, and when; 0 before Go 1.25 */
    VECTOR(struct gotrace_batch) batches; /* by thread, then in the file's order */
    VECTOR(struct gotrace_event) samples; /* by time; the argument is the stack */
    struct map strings, stacks;           /* from an id to what follows it */
};

enum generation_outcome {
    GENERATION_WHOLE,
    GENERATION_CUT,
    GENERATION_DAMAGED,
};

/* Replaces `generation` with the next one in `file`. From 1.26 on, one `has_end_mark`. */
enum generation_outcome gotrace_generation_read(struct gotrace_generation *generation,
                                                struct cursor *file, bool has_end_mark);
void gotrace_generation_free(struct gotrace_generation *generation);

uint64_t gotrace_generation_time(const struct gotrace_generation *generation, uint64_t ticks);
/* Whether the tables hold every string and stack that the event names. */
bool gotrace_generation_knows(const struct gotrace_generation *generation,
                              const struct gotrace_event *event);

/* Empty for id 0, or one that is absent. */
struct cursor gotrace_string(const struct gotrace_generation *generation, uint64_t id);

struct gotrace_frame {
    uint64_t pc, function, file, line; /* the middle two are strings */
};

/* Fills GO_TRACE_MAX_FRAMES `frames` at most, innermost first. Returns how many. */
size_t gotrace_stack(const struct gotrace_generation *generation, uint64_t id,
                     struct gotrace_frame *frames);

#endif
