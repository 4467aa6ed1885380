/* What happens on a track. Branch flow, samples and a Go trace each produce these events
 * (reconstruct/store/timeline_log.h), and a query plays them to sinks (query/query.h).
 *
 * Each track's events come in time order, causes come before their effects, and every ENTER has its
 * LEAVE. Across tracks, time order is only rough. */
#ifndef RECONSTRUCT_STORE_TIMELINE_EVENT_H
#define RECONSTRUCT_STORE_TIMELINE_EVENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum certainty {
    CERTAINTY_EXACT,   /* the program itself said so */
    CERTAINTY_CERTAIN, /* nothing else fits the flow */
    CERTAINTY_GUESSED,
};

/* Each comment names the members that the kind uses. */
enum timeline_kind {
    /* `function`, `cpu`, `instructions`. `certainty` is CERTAINTY_GUESSED if the call spans a
     * guessed resume: its LEAVE may then be another call's. An ENTER also has `return_address`. */
    TIMELINE_ENTER,
    TIMELINE_LEAVE,
    TIMELINE_GAP, /* nests like a frame; `name`, and `detail` is an enum gap_cause */

    /* A goroutine's state holds until its next one, and has `instructions`. A preexisting goroutine
     * starts with any. */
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

    TIMELINE_RANGE_BEGIN, /* `name`; `detail` is an enum range_kind; `value` is a Go task's id */
    TIMELINE_RANGE_END,
    TIMELINE_NOTE,    /* an instant, such as a panic or a log line: `name`, `text`, `stack` */
    TIMELINE_COUNTER, /* `name`, `value` */

    /* Only a query makes this: `call_count` whole `calls`, in place of their ENTERs and LEAVEs. */
    TIMELINE_BUNDLE,

    /* The rest lead from the store back to the recording. */

    /* Calls that the store leaves out, since decoding `span` finds them again: those before its
     * event `flow_index`. None is shown before `time`. `instructions`, `instruction_count`, `cpu`.
     */
    TIMELINE_FOLDED,
    /* `thread` ran on this track's stack, on `cpu`. That was `instruction_count` instructions of
     * `span`, after its first `instructions`. `detail` says whether a run of the span began here.
     */
    TIMELINE_STRETCH,
    TIMELINE_SPAN_END, /* no later event names `span` */
    TIMELINE_SAMPLE,   /* `stack`, `cpu`; `value` is its weight */
    TIMELINE_NOTHING,  /* a place in a log that has no event */
};

/* The name of the NOTE for a sample that Go's profiler put in a Go trace. */
#define TIMELINE_CPU_SAMPLE "CPU sample"

enum range_kind {
    RANGE_GC, /* the first three are on the runtime's track; `other` is the goroutine that acts */
    RANGE_STOP_THE_WORLD,
    RANGE_TASK, /* need not nest */
    RANGE_ASSIST,
    RANGE_REGION,
    RANGE_SYSCALL, /* on a thread's track, from the kernel; `value` at its end is the result */
    /* A goroutine has the pprof labels in `name` (reconstruct/store/label_set.h). Both ends have
     * `instructions`. */
    RANGE_LABELS,
};

enum thread_state {
    THREAD_RUNNING,
    THREAD_SLEEPING,
    THREAD_PREEMPTED,
    THREAD_WOKEN,
    THREAD_EXITED,
};

enum timeline_flag {
    /* ENTER: it was open before the recording, a gap or the window. LEAVE: the window cut it. */
    TIMELINE_UNSEEN_ENTRY = 1,
    TIMELINE_LOST_PROC = 2,
    TIMELINE_FAULT = 4,   /* a frame or a NOTE: a fault begins here */
    TIMELINE_THINNED = 8, /* a state or range too short for the budget: follow it, do not draw it */
    TIMELINE_INTERRUPTED = 16, /* GO_SYSCALL: it is a task, and its core runs a handler */
    TIMELINE_SCHEDULER = 32,   /* a frame, or FOLDED: part of Go's scheduler, or called by it */
    TIMELINE_INLINED = 64,     /* a frame */
    TIMELINE_OPEN = 128,       /* while a log is written: its duration is still to come */
};

struct timeline_event {
    uint64_t time;
    /* In a log, a LEAVE, a RANGE_END and a SPAN_END have that of what they end. */
    uint64_t duration;
    union {
        /* Those executed on this track so far; or the weight of its samples so far, within the
         * window. */
        uint64_t instructions;
        uint64_t value;
        const struct bundled_call *calls; /* valid while a sink has the event */
    };
    union {
        uint64_t return_address; /* as the process saw it; 0 if unknown */
        uint64_t instruction_count;
    };
    uint32_t track;
    uint32_t thread; /* the track of the thread that it ran on, or 0 */
    union {
        uint32_t other; /* a track, or 0 */
        uint32_t text;  /* a string */
        int32_t cpu;    /* -1 if unknown */
    };
    union {
        uint32_t name; /* a string */
        uint32_t function, span, call_count;
    };
    union {
        uint32_t stack; /* interned; 0 for none */
        uint32_t flow_index;
    };
    uint8_t kind, detail, flags, certainty;
};

struct timeline_sink {
    void (*events)(struct timeline_sink *sink, const struct timeline_event *events, size_t count);
};

/* Whether its duration lies before its time. */
static inline bool timeline_event_looks_back(const struct timeline_event *event)
{
    return (1u << TIMELINE_LEAVE | 1u << TIMELINE_RANGE_END | 1u << TIMELINE_SPAN_END) >>
               event->kind &
           1;
}

static inline bool is_goroutine_state(const struct timeline_event *event)
{
    return event->kind >= TIMELINE_GO_CREATE && event->kind <= TIMELINE_GO_UNSEEN;
}

static inline bool is_label_change(const struct timeline_event *event)
{
    return (event->kind == TIMELINE_RANGE_BEGIN || event->kind == TIMELINE_RANGE_END) &&
           event->detail == RANGE_LABELS;
}

/* The labels of its track after such an event. */
static inline uint32_t labels_after(const struct timeline_event *event)
{
    return event->kind == TIMELINE_RANGE_BEGIN ? event->name : 0;
}

/* What a goroutine is doing, from one state event to its next. */
enum activity {
    ACTIVITY_NONE, /* it has exited; or the event is not a goroutine's state */
    ACTIVITY_RUNNING,
    ACTIVITY_SYSCALL,
    ACTIVITY_RUNNABLE,
    ACTIVITY_WAITING,
    ACTIVITY_UNSEEN,
    ACTIVITY_INTERRUPTED,
    ACTIVITIES,
};

static inline bool activity_has_thread(enum activity activity)
{
    return activity == ACTIVITY_RUNNING || activity == ACTIVITY_SYSCALL ||
           activity == ACTIVITY_INTERRUPTED;
}

enum activity activity_after(const struct timeline_event *event);

static inline enum activity thread_activity(enum thread_state state)
{
    return state == THREAD_RUNNING    ? ACTIVITY_RUNNING
           : state == THREAD_SLEEPING ? ACTIVITY_WAITING
           : state == THREAD_EXITED   ? ACTIVITY_NONE
                                      : ACTIVITY_RUNNABLE;
}

#endif
