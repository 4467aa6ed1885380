/* What the kernel said beside the branch trace. */
#ifndef DECODE_SIDEBAND_H
#define DECODE_SIDEBAND_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct recording;

enum sideband_kind {
    SIDEBAND_SWITCH_IN,
    SIDEBAND_SWITCH_OUT,
    SIDEBAND_SAMPLE,
    SIDEBAND_WAKEUP,
    SIDEBAND_SYSCALL_ENTER,
    SIDEBAND_SYSCALL_EXIT,
    SIDEBAND_THREAD_EXIT,
};

struct sideband_event {
    enum sideband_kind kind;
    uint64_t time;
    int32_t pid, tid, cpu; /* -1 if unknown */
    bool preempted;        /* SWITCH_OUT: it could have run on */
    int32_t woken_tid;     /* WAKEUP */
    const char *syscall;   /* its name */
    int64_t result;        /* SYSCALL_EXIT */
    const uint64_t *chain; /* SAMPLE: addresses, innermost first; valid during the visit */
    size_t chain_length;
};

/* Calls `visit` on every event, in time order. */
bool sideband_each(const struct recording *recording,
                   void (*visit)(void *context, const struct sideband_event *event), void *context,
                   struct error *error);

#endif
