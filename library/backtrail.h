/* libbacktrail reads branch traces, samples and Go traces. libbacktrail(3) is its manual.
 *
 * - It never prints, exits or touches a signal's handler.
 * - A trace and its cursors are for one thread at a time. Different traces are independent.
 * - Set `size` to the sizeof a struct before passing it. Later versions only add members at the
 * end, and values to enums; skip what you do not know.
 * - Every string is the trace's, and lasts until bt_trace_free. None is NULL. Names come from the
 *   recording, and can hold any byte.
 * - Times are on the recording's clock. For a perf.data, they are those that perf script prints. */
#ifndef BACKTRAIL_H
#define BACKTRAIL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* A duration that the recording cannot give: it is sampled, or it depends on a guess. */
#define BT_UNKNOWN UINT64_MAX

enum bt_status {
    BT_OK = 0,
    BT_END = 1, /* there are no more */
    BT_BAD_INPUT = -1,
    BT_BAD_ARGUMENT = -2,
    BT_CANCELLED = -3,
    /* Memory ran out, or there is a bug in the library. The trace can only be freed. */
    BT_BROKEN = -4,
};

struct bt_trace;
struct bt_cursor;

/* Such as "0.2.0". */
const char *bt_version(void);

/* Opening */

/* NULL if there is no memory. */
struct bt_trace *bt_trace_new(void);
/* Sets an option, by its long name in backtrail(1), before the trace is opened. A flag takes NULL.
 */
enum bt_status bt_trace_set(struct bt_trace *trace, const char *option, const char *value);
/* Opens any input that the command takes. It decodes nothing yet. */
enum bt_status bt_trace_open(struct bt_trace *trace, const char *path);
/* Free its cursors first. Takes NULL. */
void bt_trace_free(struct bt_trace *trace);

/* Why the last call on the trace or on a cursor of it failed, and what to do. The next failure
 * replaces the text. */
const char *bt_trace_error(const struct bt_trace *trace);
/* Makes the present long call, or else the next, return BT_CANCELLED. Any thread or signal handler
 * may call it. */
void bt_trace_cancel(struct bt_trace *trace);
/* How much of the timeline has been built, from 0 to 1. Any thread may call it. */
double bt_trace_progress(const struct bt_trace *trace);

struct bt_info {
    size_t size;
    const char *source; /* as in JSON reports: "pt", "coresight", "sample" and so on */
    const char *clock;  /* "ns", "ticks", "cycles" or "instructions" */
    uint32_t is_emulated;
    uint32_t has_flow; /* it is a branch trace */
};

enum bt_status bt_trace_info(struct bt_trace *trace, struct bt_info *info);
/* The caveats and warnings that are known so far, counted from 0; NULL after the last. Show them
 * with any result. */
const char *bt_trace_caveat(const struct bt_trace *trace, size_t index);

/* Names. A function has one number throughout a trace. Function 0 is "[unknown]". */

struct bt_function {
    size_t size;
    const char *name;
    const char *image; /* the file that holds its code; "" for a frame such as "[syscall]" */
    const char *file;  /* of its source; "" if unknown */
    uint64_t address;  /* of its entry, as linked */
    uint64_t line;
};

/* "" if there is no such function. */
const char *bt_function_name(const struct bt_trace *trace, uint32_t function);
enum bt_status bt_function_get(struct bt_trace *trace, uint32_t function, struct bt_function *out);

/* Flow: what the processors did, with no stacks. It needs no timeline. */

enum bt_flow_detail {
    BT_FLOW_CALLS,    /* no jump that stays within a function */
    BT_FLOW_BRANCHES, /* every branch that was taken */
};

enum bt_flow_kind {
    BT_FLOW_CALL,
    BT_FLOW_RETURN,
    BT_FLOW_JUMP,
    BT_FLOW_EXCEPTION, /* flow will resume at `from`; `to_function` names it: "[syscall]" */
    BT_FLOW_RESUME,    /* a return from an exception */
    BT_FLOW_ON,        /* flow is at `to`, and no branch led there */
    BT_FLOW_OFF,
    BT_FLOW_GAP, /* flow is unknown until BT_FLOW_ON; `to_function` says why */
    BT_FLOW_TRANSACTION_BEGIN,
    BT_FLOW_TRANSACTION_COMMIT,
    BT_FLOW_TRANSACTION_ABORT,
    BT_FLOW_PROGRESS, /* no branch: it only carries `instructions` */
};

struct bt_flow_event {
    size_t size;
    uint64_t time;
    uint64_t instructions; /* that this thread ran since its last event, this branch included */
    uint64_t from, to;     /* addresses as the program saw them; 0 if unknown */
    uint32_t kind;         /* enum bt_flow_kind */
    uint32_t from_function, to_function;
    int32_t pid, tid, cpu; /* the last two are -1 if unknown */
};

/* Each thread's events come in order. Threads take turns where their flow breaks off. */
enum bt_status bt_flow_open(struct bt_trace *trace, enum bt_flow_detail detail,
                            struct bt_cursor **cursor);
enum bt_status bt_flow_next(struct bt_cursor *cursor, struct bt_flow_event *event);

/* The timeline. The first call below builds it, or reads its index. */

struct bt_totals {
    size_t size;
    uint64_t start, end;
    uint64_t instructions, calls, returns, exceptions, gaps;
    uint32_t tracks;    /* they are numbered from 1 to this */
    uint32_t functions; /* every function that ran has a number below this */
};

struct bt_function_totals {
    size_t size;
    uint64_t calls;
    uint64_t self, total;   /* in time; for samples, in the counts of their event */
    uint64_t p50, p99, max; /* or BT_UNKNOWN */
};

enum bt_status bt_trace_totals(struct bt_trace *trace, struct bt_totals *totals);
enum bt_status bt_function_totals(struct bt_trace *trace, uint32_t function,
                                  struct bt_function_totals *totals);
/* The next function after `*function` that has this whole name, or BT_END. Start from 0. */
enum bt_status bt_function_find(struct bt_trace *trace, const char *name, uint32_t *function);

enum bt_track_kind {
    BT_TRACK_THREAD,
    BT_TRACK_GOROUTINE,
    BT_TRACK_CORE,
    BT_TRACK_TASK,    /* of an RTOS */
    BT_TRACK_RUNTIME, /* what a whole Go process does, such as GC */
};

enum bt_flag {
    BT_GUESSED = 1,      /* an identity, a link or a duration rests on a guess */
    BT_UNSEEN_ENTRY = 2, /* the call began before the recording or a gap, so it took longer */
    BT_FAULT = 4,
    BT_INLINED = 8,
};

struct bt_track {
    size_t size;
    const char *name; /* a thread's, or a goroutine's start function */
    uint64_t id;      /* a tid, a core, or a goroutine's id within its process */
    int64_t pid;
    uint32_t kind; /* enum bt_track_kind */
    uint32_t flags;
};

enum bt_status bt_track_get(struct bt_trace *trace, uint32_t track, struct bt_track *out);

struct bt_frame {
    size_t size;
    uint64_t time, duration; /* of the whole call; the second can be BT_UNKNOWN */
    const char *file;        /* where it called the next frame; "" for the innermost */
    uint64_t line;
    uint32_t function, flags;
};

/* Fills `frames` with a track's stack, innermost first, and `*depth` with how many frames it has,
 * which can be more than `capacity`. Set the size of the first frame. */
enum bt_status bt_stack_at(struct bt_trace *trace, uint32_t track, uint64_t time,
                           struct bt_frame *frames, size_t capacity, size_t *depth);

enum bt_event_kind {
    BT_ENTER,       /* `function`, `duration` */
    BT_LEAVE,       /* the same */
    BT_GAP,         /* `name` says why; `duration` */
    BT_STATE,       /* `state`, for `duration`; `name` is the reason; `other` woke or created it */
    BT_RANGE_BEGIN, /* `name`, `duration`; `text` is its kind, as in JSON reports */
    BT_RANGE_END,   /* the same */
    BT_NOTE,        /* `name`, `text` */
    BT_COUNTER,     /* `name`, `value` */
};

enum bt_state {
    BT_EXITED,
    BT_RUNNING,
    BT_IN_SYSCALL,
    BT_RUNNABLE,
    BT_WAITING,
    BT_UNSEEN, /* a gap hides what it does */
    BT_INTERRUPTED,
};

struct bt_event {
    size_t size;
    uint64_t time, duration; /* the second can be BT_UNKNOWN */
    uint64_t value;
    const char *name, *text;
    uint32_t kind; /* enum bt_event_kind */
    uint32_t track;
    uint32_t thread, other; /* tracks, or 0: what it ran on, and what caused it */
    uint32_t function;
    uint32_t state; /* enum bt_state */
    uint32_t flags, reserved;
};

/* The events of one track, or with 0, of all. Each track's come in order, and every BT_ENTER has
 * its BT_LEAVE. Across tracks the order is only rough. */
enum bt_status bt_timeline_open(struct bt_trace *trace, uint32_t track, struct bt_cursor **cursor);
enum bt_status bt_timeline_next(struct bt_cursor *cursor, struct bt_event *event);

/* Both kinds of cursor */

/* Goes forward or back to a time. On the timeline, the calls, states and ranges that were under way
 * come first, with their own times. A cursor that was cancelled goes on only after this. */
enum bt_status bt_cursor_seek(struct bt_cursor *cursor, uint64_t time);
/* Takes NULL. */
void bt_cursor_free(struct bt_cursor *cursor);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
