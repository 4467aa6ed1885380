/* The scheduler's and the system calls' tracepoints, by the formats that the recording carries. */
#ifndef DECODE_PERFDATA_TRACEPOINTS_H
#define DECODE_PERFDATA_TRACEPOINTS_H

#include "decode/perfdata/perfdata.h"

enum tracepoint_kind {
    TRACEPOINT_OTHER,
    TRACEPOINT_SWITCH,
    TRACEPOINT_WAKEUP,
    TRACEPOINT_SYSCALL_ENTER,
    TRACEPOINT_SYSCALL_EXIT,
};

struct tracepoint_hit {
    enum tracepoint_kind kind;
    int32_t other_tid; /* who runs next, or who is woken */
    bool preempted;    /* SWITCH: the thread that leaves could have run on */
    bool exited;       /* SWITCH: it will never run again */
    bool in_interrupt;
    const char
        *syscall; /* NULL if the tracepoint has only a number; lasts as long as the formats */
    int64_t syscall_number, result;
};

/* Returns NULL if the recording has none of these tracepoints. */
struct tracepoints *tracepoints_read(const struct perfdata *perfdata, struct warnings *warnings);
/* Takes NULL. */
void tracepoints_free(struct tracepoints *tracepoints);

/* Takes NULL for `tracepoints`, and any sample. */
struct tracepoint_hit tracepoints_decode(const struct tracepoints *tracepoints,
                                         const struct perf_sample *sample);

#endif
