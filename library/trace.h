/* What is behind a struct bt_trace. */
#ifndef LIBRARY_TRACE_H
#define LIBRARY_TRACE_H

#include "library/backtrail.h"
#include "library/function_numbers.h"
#include "library/task.h"
#include "query/query.h"

#include <stdatomic.h>
#include <string.h>

struct trace_options {
    struct input_options input;
    const char *go_trace, *decoder;
    uint64_t jobs;
    bool no_index, has_inlined, shows_runtime;
};

struct bt_trace {
    struct crew crew;
    atomic_bool is_cancelled;
    _Atomic double progress;
    char message[2 * sizeof(struct error)];

    struct trace_options options;
    struct string_table texts; /* that the trace does not hold otherwise */
    struct string_table caveats;
    struct workers *workers;
    struct recording *recording, *go_trace;
    struct function_numbers functions;
    struct functions *flow_functions; /* flow is read without a store */
    struct numbering flow_numbers, store_numbers;

    /* NULL and zero until the timeline is needed. */
    struct store *store;
    struct query whole;
    struct totals scratch_totals;
    const struct totals *totals;

    /* The arguments and results of the present task. */
    struct task task;
    enum bt_status (*work)(struct bt_trace *trace);
    enum bt_status status;
    struct error error;
    char *text;
    uint32_t number;
    uint64_t time;
    struct source_frame place;
    VECTOR(struct bt_frame) frames;
};

static inline bool trace_uses_reference(const struct bt_trace *trace)
{
    return trace->options.decoder && strcmp(trace->options.decoder, "reference") == 0;
}

/* For the caller's thread. */

/* Sets the message, and returns `status`. */
enum bt_status trace_fail(struct bt_trace *trace, enum bt_status status, const char *format, ...)
    PRINTF_LIKE(3);
/* Takes the status that a task left in the trace; `is_whole` is what task_resume said. */
enum bt_status trace_outcome(struct bt_trace *trace, bool is_whole);
/* Runs `work` as a task. It leaves the reason for a failure in the trace's error. */
enum bt_status trace_run(struct bt_trace *trace, enum bt_status (*work)(struct bt_trace *trace));
enum bt_status trace_need_recording(struct bt_trace *trace);
enum bt_status trace_need_timeline(struct bt_trace *trace);
enum bt_status trace_need_track(struct bt_trace *trace, uint32_t track);
/* Copies as much of a struct as both sides know, and zeroes the rest. Each begins with its size. */
enum bt_status trace_give(struct bt_trace *trace, void *out, const void *own, size_t own_size);

/* For tasks. */

void trace_add_warnings(struct bt_trace *trace, const struct warnings *warnings);
/* The flags and the duration of a frame, as callers see them. */
uint32_t trace_event_flags(const struct timeline_event *event);
uint64_t trace_call_duration(const struct bt_trace *trace, const struct timeline_event *event);

#endif
