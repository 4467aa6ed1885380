/* One event of a Go execution trace, and its layout on the wire. */
#ifndef DECODE_GOTRACE_EVENT_H
#define DECODE_GOTRACE_EVENT_H

#include "base/cursor.h"
#include "base/formats/go_trace_format.h"

#define GO_TRACE_NO_PROC UINT64_MAX

struct gotrace_event {
    enum go_event kind;
    uint64_t time;                    /* nanoseconds */
    uint64_t thread, proc, goroutine; /* as they were just before it; goroutine 0 is none */
    uint64_t args[4];                 /* as base/formats/go_trace_format.h lists them */
};

/* A letter for each argument: n is a number, s a string and k a stack. NULL for a code that may not
 * stand in a thread's batch. */
const char *gotrace_event_layout(unsigned kind);

/* Reads the kind and the arguments, and adds the event's ticks to `ticks`. */
bool gotrace_event_read(struct cursor *batch, uint64_t *ticks, struct gotrace_event *event);

/* The stack at which it happened, or 0. */
uint64_t gotrace_event_stack(const struct gotrace_event *event);

#endif
