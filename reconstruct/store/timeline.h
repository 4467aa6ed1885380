/* What a person sees: tracks, and the events on them. Branch flow, samples and a Go trace each
 * produce it (reconstruct/store/timeline_log.h); every exporter is a sink of it
 * (reconstruct/view.h).
 *
 * Each track's events come in time order, causes come before their effects, and every ENTER has its
 * LEAVE. Across tracks, time order is only rough. */
#ifndef RECONSTRUCT_STORE_TIMELINE_H
#define RECONSTRUCT_STORE_TIMELINE_H

#include "base/string_table.h"
#include "decode/flow.h"
#include "decode/recording.h"
#include "reconstruct/store/bundle_store.h"
#include "reconstruct/store/stack_table.h"

enum track_kind {
    TRACK_THREAD,
    TRACK_GOROUTINE,
    TRACK_CORE,    /* a bare-metal core, which stands where a thread would */
    TRACK_TASK,    /* of an RTOS; it takes the events of a goroutine */
    TRACK_RUNTIME, /* what a whole process does: GC cycles, pauses, tasks, counters */
};

enum certainty {
    CERTAINTY_EXACT,   /* the program itself said so */
    CERTAINTY_CERTAIN, /* nothing else fits the flow */
    CERTAINTY_GUESSED,
};

struct track {
    enum track_kind kind;
    int32_t pid;
    uint64_t id;             /* a tid, a core, or a goroutine's id within its process */
    uint32_t name;           /* string: a thread's name, or a goroutine's start function */
    uint32_t process_name;   /* string */
    enum certainty identity; /* of a goroutine: that of its weakest link */
    bool preexisting;        /* a goroutine with no GO_CREATE */
    bool selected;           /* the view that is being played shows it */
};

/* A goroutine or an RTOS task, which runs on a thread or a core. */
static inline bool track_is_scheduled(const struct track *track)
{
    return track->kind == TRACK_GOROUTINE || track->kind == TRACK_TASK;
}

/* `name` is a string unless it says otherwise. `thread` is the track of the thread it ran on. */
enum timeline_kind {
    /* `name` is a function; `other` is its CPU plus one, or 0. `certainty` is CERTAINTY_GUESSED if
     * the call spans a guessed resume: its LEAVE may then be another call's. */
    TIMELINE_ENTER,
    TIMELINE_LEAVE,
    TIMELINE_GAP, /* has a duration and nests like a frame; `detail` is an enum gap_cause */

    /* A goroutine's state holds until its next one. A preexisting goroutine starts with any. */
    TIMELINE_GO_CREATE,      /* runnable; `other` made it, at `stack` */
    TIMELINE_GO_START,       /* running on `thread`; `certainty` of the link to its last slice */
    TIMELINE_GO_STOP,        /* runnable; `name` is the runtime's reason, at `stack` */
    TIMELINE_GO_BLOCK,       /* waiting; the same */
    TIMELINE_GO_WAKE,        /* runnable; by `other`, at `stack`; `other` is 0 for the runtime */
    TIMELINE_GO_SYSCALL,     /* in a system call, at `stack` */
    TIMELINE_GO_SYSCALL_END, /* running; or runnable, with TIMELINE_LOST_PROC */
    TIMELINE_GO_EXIT,
    TIMELINE_GO_UNSEEN, /* a gap hides what it does next, and its thread lets go of it */

    TIMELINE_PROC_START, /* on a thread's track: it holds P `value` */
    TIMELINE_PROC_STOP,
    TIMELINE_THREAD_STATE, /* `detail` is an enum thread_state; `other` woke it */

    TIMELINE_RANGE_BEGIN, /* `detail` is an enum range_kind; `value` is a Go task's id */
    TIMELINE_RANGE_END,
    TIMELINE_NOTE,    /* an instant, such as a panic or a log line; `other` is a string of text */
    TIMELINE_COUNTER, /* `value` */

    /* Only if the producer was asked for them: `name` whole calls, in place of their ENTERs and
     * LEAVEs. `other` is as an ENTER's. In a log, `value` is their place in the store. */
    TIMELINE_BUNDLE,
};

enum range_kind {
    RANGE_GC, /* the first three are on the runtime's track; `other` is the goroutine that acts */
    RANGE_STOP_THE_WORLD,
    RANGE_TASK, /* need not nest */
    RANGE_ASSIST,
    RANGE_REGION,
    RANGE_SYSCALL, /* on a thread's track, from the kernel; `value` at its end is the result */
};

enum thread_state {
    THREAD_RUNNING,
    THREAD_SLEEPING,
    THREAD_PREEMPTED,
    THREAD_WOKEN,
    THREAD_EXITED,
};

enum timeline_flag {
    TIMELINE_UNSEEN_ENTRY = 1, /* ENTER: it was open before the recording, a gap or the window */
    TIMELINE_LOST_PROC = 2,
    TIMELINE_FAULT = 4,   /* ENTER or NOTE: a fault begins here */
    TIMELINE_THINNED = 8, /* a state or range too short for the budget: follow it, do not draw it */
    TIMELINE_INTERRUPTED = 16, /* GO_SYSCALL: it is a task, and its core runs a handler */
    TIMELINE_PRIVATE = 128,    /* belongs to reconstruct/store/timeline_log.c */
};

struct timeline_event {
    uint64_t time;
    uint64_t duration; /* of an ENTER, a GAP, a goroutine's or thread's state, or a RANGE_BEGIN */
    union {
        /* ENTER, LEAVE and states: the instructions executed on this track so far; or the weight
         * of its samples so far, within the window. */
        uint64_t value;
        const struct bundled_call *calls; /* of a BUNDLE, while a sink has the event */
    };
    uint32_t track, thread, other, name, stack; /* 0 for none */
    uint8_t kind, detail, flags, certainty;
};

struct timeline {
    const struct recording *recording; /* its source, its clock, whether it is emulated */
    struct functions *functions;
    struct string_table strings;
    struct stack_table stacks;
    VECTOR(struct track) tracks; /* track 0 is not used */
    uint64_t start, end;
    uint64_t min_duration;    /* shorter frames were not logged, to keep within a budget */
    VECTOR(uint32_t) caveats; /* strings that every output repeats, such as "emulated" */
    uint32_t counted_event;   /* a string, if samples weigh in counts of it, and not in time */
    VECTOR(struct timeline_log *) logs;
    struct bundle_store *bundles;
    struct map thread_tracks;
};

struct timeline *timeline_new(const struct recording *recording);
/* Takes NULL. */
void timeline_free(struct timeline *timeline);
/* Removes the tracks, stacks and logs. Functions, strings and caveats stay. */
void timeline_clear(struct timeline *timeline);
uint32_t timeline_add_track(struct timeline *timeline, struct track track);
/* The track of a thread, added on first use. */
uint32_t timeline_thread_track(struct timeline *timeline, int32_t pid, int32_t tid);
void timeline_add_caveat(struct timeline *timeline, const char *text);

struct timeline_sink {
    void (*events)(struct timeline_sink *sink, const struct timeline_event *events, size_t count);
};

#endif
