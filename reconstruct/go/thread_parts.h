/* What each part of the Go model keeps for a thread. The comments name the file that has the job.
 */
#ifndef RECONSTRUCT_GO_THREAD_PARTS_H
#define RECONSTRUCT_GO_THREAD_PARTS_H

#include "base/list.h"
#include "decode/flow.h"
#include "image/go/marking.h"

/* A `go` statement in progress. The goroutine and its id can come in either order. */
struct creation {
    bool is_under_way; /* the thread is in newproc1 */
    uint32_t track;    /* of a goroutine that awaits its id */
    uint64_t id;       /* that awaits its goroutine */
};

/* The P that the thread holds (procs.c). */
struct held_proc {
    uint32_t number; /* plus one; 0 for none */
    uint64_t since, position;
};

/* The thread's last new time, and its span's count of instructions then (order.c). */
struct last_stamp {
    uint64_t time, instructions;
};

/* What a marked binary's stub is spelling, or has just spelled (stubs.c, marked_ids.c). */
struct spelled_id {
    struct flow_event entry; /* the branch that entered the stub */
    struct marking_speller speller;
    bool is_ready;
    uint64_t id;
    uint8_t stop_count;
    struct buffer labels; /* the bytes so far */
};

/* A P's queue. `next` holds at most one token. */
struct run_queue {
    struct list next, ring;
};

/* How the goroutine that is about to run was chosen. */
enum choice {
    CHOICE_UNKNOWN,
    CHOICE_LOCAL,
    CHOICE_GLOBAL,
    CHOICE_DIRECT,
    CHOICE_STOLEN_NEXT,
    CHOICE_STOLEN_RING,
    CHOICE_COROUTINE,
    CHOICE_LOCKED,   /* the thread's own, after a wait */
    CHOICE_PREVIOUS, /* the one that has just stopped here */
};

/* Where inference thinks that the thread has put goroutines (inference/queues.c). */
struct thread_queues {
    struct run_queue local;
    struct list pending, held; /* a token on its way to a queue, and one just taken from it */
    struct list displaced;     /* from `local.next`, unless it was stolen */
    struct list batch;         /* woken together, and not yet dealt out */
    struct list outbound;      /* those of them that are for the global queue */
    struct list *held_from;
    struct list picked; /* the token for a waiter that it is about to wake */
    enum choice choice;
    size_t copied, stolen; /* by a steal in progress, and by the last from a ring */
};

#endif
