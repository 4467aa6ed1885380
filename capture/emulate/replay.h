/* Plays a journal back as a kernel would have run it: threads take CPUs, sleep, are preempted and
 * migrate. Each thread's steps are in order. So are all threads' notes, switches in and exits;
 * other steps can be up to REPLAY_SLACK early or late. */
#ifndef CAPTURE_EMULATE_REPLAY_H
#define CAPTURE_EMULATE_REPLAY_H

#include "capture/emulate/journal.h"

/* In nanoseconds. */
enum {
    REPLAY_SLACK = 100000,
    REPLAY_SWAP_WINDOW = 50000, /* a CPU that is vacant no longer than this was never idle */
};

enum step_kind {
    STEP_BRANCH,    /* `block` ran to its end, and `address` is next */
    STEP_ENTER,     /* the kernel returns to `address` */
    STEP_SYSCALL,   /* `block` ran to its end, and entered the kernel */
    STEP_INTERRUPT, /* the kernel is entered before the instruction at `address` */
    STEP_FAULT,     /* the same, because that instruction failed */
    STEP_SWITCH_IN,
    STEP_SLEEP,         /* a switch out */
    STEP_PREEMPT,       /* a switch out of a thread that could have run on */
    STEP_LEAVE_TO_EXIT, /* the last switch out of a thread that ends by itself */
    STEP_NOTE,          /* any that the steps above do not stand for */
    STEP_EXIT,
};

struct step {
    enum step_kind kind;
    uint64_t time;
    const struct journal_thread *thread;
    uint32_t cpu; /* the thread's latest */
    const struct block *block;
    uint64_t address;
    const struct note *note;
};

struct replay_options {
    uint32_t cpus; /* more are added when more threads run at once */
    uint64_t seed;
    uint64_t pauses[2]; /* times at which every running thread is preempted */
    void (*visit)(void *context, const struct step *step);
    void *context;
};

struct replay_result {
    uint32_t cpus;
    uint64_t unexplained; /* times that flow left a block by no branch and no signal */
};

/* The same options give the same steps. `visit` may be NULL. */
struct replay_result replay(const struct journal *journal, const struct replay_options *options);

#endif
