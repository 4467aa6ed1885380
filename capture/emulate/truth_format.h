/* The truth file: what an emulated run really did, for tests. No decoder reads it. After the magic
 * come records, each thread's in order; those about goroutines are in order across threads too. */
#ifndef CAPTURE_EMULATE_TRUTH_FORMAT_H
#define CAPTURE_EMULATE_TRUTH_FORMAT_H

#include <stdint.h>

#define TRUTH_MAGIC "BTTRUTH1"

/* Times are the recording's. Addresses are the running program's, so they include its load bias. */
enum truth_kind {
    /* Go's scheduler. A goroutine id of 0 stands for the scheduler itself. */
    TRUTH_RESUME = 1, /* gogo jumped to goroutine `to`; `from` is the program's load bias */
    TRUTH_WAKE,       /* goroutine `from` made the waiting goroutine `to` runnable */
    TRUTH_CREATE,     /* goroutine `from` created goroutine `to` */
    /* With branches=1: each instruction at `from` that sent flow to `to`. */
    TRUTH_TAKEN,
    TRUTH_NOT_TAKEN,
    TRUTH_JUMP,
    TRUTH_CALL,
    TRUTH_RETURN,
    TRUTH_SYSCALL,   /* `to` is where the kernel would return to */
    TRUTH_INTERRUPT, /* a signal, an interrupt or a fault came before `from`, which is also `to` */
};

/* A resume is followed by `depth` addresses: where it lands, then return addresses outwards. */
struct truth_record {
    uint32_t kind, depth;
    int32_t pid, tid;
    uint64_t time, from, to;
};

#endif
