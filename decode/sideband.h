/* What the kernel said beside the branch trace. */
#ifndef DECODE_SIDEBAND_H
#define DECODE_SIDEBAND_H

#include "image/dwarf/cfi.h"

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

/* Where a sampled thread was in its user code, on a machine that can be unwound. */
struct user_state {
    enum machine machine;
    struct cfi_frame frame;
    bool has_stack; /* the recorder copied stacks, in place of following frame pointers */
    struct cursor stack;
    bool is_stack_cut;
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
    size_t kernel_length;          /* how many of them come before the user's */
    const struct user_state *user; /* or NULL; it can give more callers than the chain has */
    uint64_t period;               /* how much of its event the sample stands for */
};

/* Calls `visit` on every event, in time order. Samples are those of the profiled event. */
void sideband_each(const struct recording *recording,
                   void (*visit)(void *context, const struct sideband_event *event), void *context);

/* The same without reading the samples, for a recording that has no tracepoints among them. */
void sideband_each_but_samples(const struct recording *recording,
                               void (*visit)(void *context, const struct sideband_event *event),
                               void *context);

enum period_unit {
    PERIOD_NANOSECONDS,
    PERIOD_CYCLES,
    PERIOD_EVENTS, /* of something that does not pass with time, such as page faults */
};

/* Where the callers in user code come from. */
enum call_graph {
    CALL_GRAPH_NONE,
    CALL_GRAPH_FRAME_POINTERS,
    CALL_GRAPH_DWARF,
    CALL_GRAPH_LBR,
};

struct sampling {
    char *event;         /* such as "cycles"; NULL if no event is profiled */
    char *used, *others; /* lists of events and their samples, for people */
    enum period_unit unit;
    uint64_t interval; /* in nanoseconds; 0 if its settings do not say */
    enum call_graph call_graph;
    uint32_t stack_size; /* of each copy */
};

/* Describes the profiled event of a sampled recording. */
struct sampling sideband_sampling(const struct recording *recording);
void sampling_free(struct sampling *sampling);

#endif
