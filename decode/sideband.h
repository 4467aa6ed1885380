/* What the kernel said beside the branch trace. */
#ifndef DECODE_SIDEBAND_H
#define DECODE_SIDEBAND_H

#include <stdbool.h>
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
    bool by_interrupt;     /* WAKEUP: thread `tid` only happened to be running */
    const char *syscall;   /* its name */
    int64_t result;        /* SYSCALL_EXIT */
    /* SAMPLE: addresses, innermost first; valid during the visit. A caller's is one less than its
     * return address, so that it lies in the call. */
    const uint64_t *chain;
    size_t chain_length;
};

/* Calls `visit` on every event, in time order. Samples are those of one event: the first that is a
 * timer or a counter. */
void sideband_each(const struct recording *recording,
                   void (*visit)(void *context, const struct sideband_event *event), void *context);
struct sampling {
    const char *event;  /* its name; NULL if there is none */
    uint64_t interval;  /* in nanoseconds; 0 if its settings do not say */
    bool lacks_callers; /* of user code */
};

struct sampling sideband_sampling(const struct recording *recording);

#endif
