/* The state that is shared while a Go trace becomes a timeline. */
#ifndef RECONSTRUCT_JOIN_TRANSLATION_H
#define RECONSTRUCT_JOIN_TRANSLATION_H

#include "decode/gotrace/reader.h"
#include "reconstruct/store/timeline_log.h"

/* An event in the log that awaits its duration. */
struct unfinished {
    uint64_t position; /* 0 for none */
    uint64_t time, value;
    uint32_t name, track;
};

struct traced_goroutine {
    uint32_t track;
    struct unfinished state, assist;
    VECTOR(struct unfinished) regions;
    struct timeline_slot past; /* for regions that were open when it was first seen */
    uint64_t first_seen;
};

struct translation {
    struct timeline *timeline;
    struct timeline_log *log;
    const struct gotrace_generation *generation;
    struct map strings, stacks; /* from this generation's ids to the timeline's */
    struct map goroutines, threads;
    uint32_t runtime;
    uint64_t now;
    VECTOR(uint64_t) track_times;   /* of the last event on each */
    uint32_t thread;                /* of the event at hand; 0 for none */
    struct traced_goroutine *actor; /* the same; NULL for none */

    struct unfinished cycle, pause;
    struct map tasks;          /* the open ones, each a struct unfinished */
    struct timeline_slot past; /* for tasks that were open before the trace */
};

/* The timeline's number for a string or a stack of the current generation. */
uint32_t translation_string(struct translation *translation, uint64_t id);
uint32_t translation_stack(struct translation *translation, uint64_t id);

/* Logs the event on the thread at hand: now, or after the last event on its track. */
struct unfinished translation_log(struct translation *translation, struct timeline_event event);
/* Gives it its duration, if it has none yet. Returns whether it had none. */
bool translation_finish(struct translation *translation, struct unfinished *unfinished);

#endif
