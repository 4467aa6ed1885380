/* The goroutines, threads and Ps of the trace being written. Asked for any change, it writes the
 * events that make that change legal, so holes in a history still give a trace that Go reads. */
#ifndef EXPORT_GOTRACE_SCHEDULER_H
#define EXPORT_GOTRACE_SCHEDULER_H

#include "export/gotrace/wire.h"

struct go_proc;

/* Start with only `batch.thread` set. */
struct go_thread {
    struct go_batch batch;
    struct go_proc *proc;
    struct go_goroutine *goroutine;
    bool proc_is_borrowed; /* nothing said that it has one: it goes when the goroutine does */
};

/* Start with only `id` set. */
struct go_goroutine {
    uint64_t id;
    enum go_status status; /* none before it is declared, and after it exits */
    uint64_t generation, sequence;
    uint64_t time;            /* of its last event */
    struct go_thread *thread; /* while it runs or is in a system call */
};

/* Start with `wire` and `start` set. */
struct go_scheduler {
    struct go_wire *wire;
    uint64_t start;
    struct go_batch statuses;
    VECTOR(struct go_proc *) procs, idle_procs;
    size_t first_unused_proc, announced_procs;
};

/* Call this after closing the wire. */
void go_scheduler_free(struct go_scheduler *scheduler);

/* Says that a goroutine was there at the start. Only in the first generation. */
void go_declare(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                enum go_status status);
/* It ends any system call that `thread` is in. */
void go_create(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
               struct go_thread *thread, uint64_t time, uint64_t own_stack, uint64_t stack);

/* The rest take a goroutine that is declared or created. */

/* Does nothing unless it is waiting. */
void go_unblock(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                struct go_thread *thread, uint64_t time, uint64_t stack);
/* From any state. */
void go_run(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
            struct go_thread *thread, uint64_t time);
/* Takes it off its thread with a stop, a block or a destroy. */
void go_leave(struct go_scheduler *scheduler, struct go_goroutine *goroutine, uint64_t time,
              struct go_record record);
/* It must be running. */
void go_begin_syscall(struct go_scheduler *scheduler, struct go_goroutine *goroutine, uint64_t time,
                      uint64_t stack);
/* Ends its system call, and leaves it runnable. */
void go_end_blocked_syscall(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                            uint64_t time);

static inline bool go_can_annotate(const struct go_goroutine *goroutine)
{
    return goroutine->thread && goroutine->thread->proc;
}

/* Writes a log, or an end of a range, in the name of a goroutine that can annotate. */
void go_annotate(struct go_scheduler *scheduler, struct go_goroutine *goroutine, uint64_t time,
                 struct go_record record);

/* The thread gets another P if `number` is taken. */
void go_start_proc(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time,
                   uint64_t number);
void go_stop_proc(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time);

#endif
