#include "export/gotrace/scheduler.h"

#include "base/memory.h"

enum {
    MAX_NUMBERED_PROCS = 4096,
    IDLE_PROCS_TRIED = 64,
};

struct go_proc {
    uint64_t id;
    enum go_proc_status status;
    uint64_t generation, sequence;
    uint64_t time; /* when it last went idle */
    bool is_listed;
};

void go_scheduler_free(struct go_scheduler *scheduler)
{
    VECTOR_EACH (proc, &scheduler->procs)
        free(*proc);
    vector_free(&scheduler->procs);
    vector_free(&scheduler->idle_procs);
}

/* A generation repeats a status just before it first needs it, so that its cost does not follow the
 * number of idle goroutines. */
static void restate_proc(struct go_scheduler *scheduler, struct go_proc *proc,
                         struct go_thread *thread, uint64_t time)
{
    uint64_t generation = go_wire_generation(scheduler->wire);
    if (proc->generation == generation)
        return;
    proc->generation = generation;
    proc->sequence = 0;
    go_wire_event(scheduler->wire, &thread->batch, time,
                  &(struct go_record){GO_EVENT_PROC_STATUS, {proc->id, proc->status}});
}

static void restate_goroutine(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                              struct go_batch *batch, uint64_t time)
{
    uint64_t generation = go_wire_generation(scheduler->wire);
    if (goroutine->generation == generation)
        return;
    goroutine->generation = generation;
    goroutine->sequence = 0;
    uint64_t thread = goroutine->thread ? batch->thread : GO_TRACE_NO_THREAD;
    go_wire_event(scheduler->wire, batch, time,
                  &(struct go_record){GO_EVENT_STATUS, {goroutine->id, thread, goroutine->status}});
}

static void restate_thread(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time)
{
    if (thread->proc)
        restate_proc(scheduler, thread->proc, thread, time);
    if (thread->goroutine)
        restate_goroutine(scheduler, thread->goroutine, &thread->batch, time);
}

static void put(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time,
                struct go_record record)
{
    restate_thread(scheduler, thread, time);
    go_wire_event(scheduler->wire, &thread->batch, time, &record);
    if (thread->goroutine)
        thread->goroutine->time = thread->batch.time;
}

static struct go_proc *numbered_proc(struct go_scheduler *scheduler, size_t number)
{
    vector_cover(&scheduler->procs, number);
    struct go_proc **proc = &scheduler->procs.items[number];
    if (!*proc) {
        *proc = xcalloc(1, sizeof **proc);
        **proc = (struct go_proc){.id = number, .status = GO_PROC_IDLE};
    }
    return *proc;
}

/* One that was already idle at `time`, so that taking it delays nothing. */
static struct go_proc *any_idle_proc(struct go_scheduler *scheduler, uint64_t time)
{
    size_t tries = 0;
    for (size_t i = scheduler->idle_procs.count; i-- && tries < IDLE_PROCS_TRIED;) {
        struct go_proc *proc = scheduler->idle_procs.items[i];
        if (proc->status != GO_PROC_IDLE) {
            proc->is_listed = false;
            vector_remove(&scheduler->idle_procs, i);
        } else if (proc->time <= time) {
            return proc;
        } else {
            tries++;
        }
    }
    while (scheduler->first_unused_proc < scheduler->procs.count &&
           scheduler->procs.items[scheduler->first_unused_proc])
        scheduler->first_unused_proc++;
    return numbered_proc(scheduler, scheduler->first_unused_proc);
}

static void take_proc(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time,
                      struct go_proc *proc)
{
    time = GREATER(time, proc->time);
    restate_thread(scheduler, thread, time);
    restate_proc(scheduler, proc, thread, time);
    put(scheduler, thread, time,
        (struct go_record){GO_EVENT_PROC_START, {proc->id, ++proc->sequence}});
    proc->status = GO_PROC_RUNNING;
    thread->proc = proc;
}

static void release_proc(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time)
{
    struct go_proc *proc = thread->proc;
    if (!proc)
        return;
    put(scheduler, thread, time, (struct go_record){.event = GO_EVENT_PROC_STOP});
    proc->status = GO_PROC_IDLE;
    proc->time = thread->batch.time;
    if (!proc->is_listed)
        vector_push(&scheduler->idle_procs, proc);
    proc->is_listed = true;
    thread->proc = NULL;
}

static void borrow_proc(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time)
{
    if (thread->proc)
        return;
    take_proc(scheduler, thread, time, any_idle_proc(scheduler, GREATER(time, thread->batch.time)));
    thread->proc_is_borrowed = true;
}

static void return_borrowed_proc(struct go_scheduler *scheduler, struct go_thread *thread,
                                 uint64_t time)
{
    if (thread->proc_is_borrowed && !thread->goroutine)
        release_proc(scheduler, thread, time);
}

/* Go's tools size their tables of Ps by this event. */
static void announce_procs(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time)
{
    if (scheduler->announced_procs == scheduler->procs.count)
        return;
    scheduler->announced_procs = scheduler->procs.count;
    put(scheduler, thread, time,
        (struct go_record){GO_EVENT_PROCS_CHANGE, {scheduler->procs.count}});
}

void go_start_proc(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time,
                   uint64_t number)
{
    if (thread->proc && thread->proc->status == GO_PROC_SYSCALL)
        release_proc(scheduler, thread, time);
    thread->proc_is_borrowed = false;
    if (thread->proc)
        return;
    struct go_proc *proc = number < MAX_NUMBERED_PROCS ? numbered_proc(scheduler, number) : NULL;
    take_proc(scheduler, thread, time,
              proc && proc->status == GO_PROC_IDLE ? proc : any_idle_proc(scheduler, time));
}

void go_stop_proc(struct go_scheduler *scheduler, struct go_thread *thread, uint64_t time)
{
    if (thread->goroutine && thread->goroutine->status == GO_STATUS_RUNNING)
        thread->proc_is_borrowed = true;
    else
        release_proc(scheduler, thread, time);
}

void go_declare(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                enum go_status status)
{
    goroutine->status = status;
    goroutine->time = scheduler->start;
    scheduler->statuses.thread = GO_TRACE_NO_THREAD;
    restate_goroutine(scheduler, goroutine, &scheduler->statuses, scheduler->start);
}

void go_create(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
               struct go_thread *thread, uint64_t time, uint64_t own_stack, uint64_t stack)
{
    if (thread->goroutine && thread->goroutine->status == GO_STATUS_SYSCALL)
        go_end_blocked_syscall(scheduler, thread->goroutine, time);
    borrow_proc(scheduler, thread, time);
    put(scheduler, thread, time,
        (struct go_record){GO_EVENT_CREATE, {goroutine->id, own_stack, stack}});
    goroutine->status = GO_STATUS_RUNNABLE;
    goroutine->generation = go_wire_generation(scheduler->wire);
    goroutine->sequence = 0;
    goroutine->time = thread->batch.time;
    return_borrowed_proc(scheduler, thread, time);
}

/* Writes a start or an unblock: the two events that a goroutine's sequence number orders. */
static void put_in_sequence(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                            struct go_thread *thread, uint64_t time, struct go_record record)
{
    time = GREATER(time, goroutine->time);
    restate_thread(scheduler, thread, time);
    restate_goroutine(scheduler, goroutine, &thread->batch, time);
    record.arguments[0] = goroutine->id;
    record.arguments[1] = ++goroutine->sequence;
    put(scheduler, thread, time, record);
    goroutine->time = thread->batch.time;
}

void go_unblock(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                struct go_thread *thread, uint64_t time, uint64_t stack)
{
    if (goroutine->status != GO_STATUS_WAITING)
        return;
    put_in_sequence(scheduler, goroutine, thread, time,
                    (struct go_record){GO_EVENT_UNBLOCK, {[2] = stack}});
    goroutine->status = GO_STATUS_RUNNABLE;
}

static void detach(struct go_scheduler *scheduler, struct go_goroutine *goroutine, uint64_t time,
                   enum go_status status)
{
    struct go_thread *thread = goroutine->thread;
    goroutine->status = status;
    goroutine->thread = NULL;
    thread->goroutine = NULL;
    return_borrowed_proc(scheduler, thread, time);
}

static bool holds_syscall_proc(const struct go_thread *thread)
{
    return thread->proc && thread->proc->status == GO_PROC_SYSCALL;
}

void go_end_blocked_syscall(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                            uint64_t time)
{
    struct go_thread *thread = goroutine->thread;
    if (holds_syscall_proc(thread))
        release_proc(scheduler, thread, time);
    put(scheduler, thread, time, (struct go_record){.event = GO_EVENT_SYSCALL_END_BLOCKED});
    detach(scheduler, goroutine, time, GO_STATUS_RUNNABLE);
}

static void end_syscall(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                        uint64_t time)
{
    struct go_thread *thread = goroutine->thread;
    if (!holds_syscall_proc(thread)) {
        go_end_blocked_syscall(scheduler, goroutine, time);
        return;
    }
    put(scheduler, thread, time, (struct go_record){.event = GO_EVENT_SYSCALL_END});
    thread->proc->status = GO_PROC_RUNNING;
    goroutine->status = GO_STATUS_RUNNING;
}

/* For a goroutine that is not where the history now says, and whose leaving was not seen. */
static void make_runnable(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
                          uint64_t time)
{
    if (goroutine->status == GO_STATUS_SYSCALL) {
        go_end_blocked_syscall(scheduler, goroutine, time);
        return;
    }
    put(scheduler, goroutine->thread, time, (struct go_record){.event = GO_EVENT_STOP});
    detach(scheduler, goroutine, time, GO_STATUS_RUNNABLE);
}

void go_run(struct go_scheduler *scheduler, struct go_goroutine *goroutine,
            struct go_thread *thread, uint64_t time)
{
    if (goroutine->thread == thread && goroutine->status == GO_STATUS_SYSCALL)
        end_syscall(scheduler, goroutine, time);
    if (goroutine->thread == thread)
        return;
    if (goroutine->thread)
        make_runnable(scheduler, goroutine, time);
    if (thread->goroutine)
        make_runnable(scheduler, thread->goroutine, time);
    go_unblock(scheduler, goroutine, thread, time, 0);
    borrow_proc(scheduler, thread, time);
    put_in_sequence(scheduler, goroutine, thread, time,
                    (struct go_record){.event = GO_EVENT_START});
    goroutine->status = GO_STATUS_RUNNING;
    goroutine->thread = thread;
    thread->goroutine = goroutine;
    announce_procs(scheduler, thread, time);
}

void go_leave(struct go_scheduler *scheduler, struct go_goroutine *goroutine, uint64_t time,
              struct go_record record)
{
    go_run(scheduler, goroutine, goroutine->thread, time);
    put(scheduler, goroutine->thread, time, record);
    detach(scheduler, goroutine, time,
           record.event == GO_EVENT_STOP    ? GO_STATUS_RUNNABLE
           : record.event == GO_EVENT_BLOCK ? GO_STATUS_WAITING
                                            : GO_STATUS_NONE);
}

void go_begin_syscall(struct go_scheduler *scheduler, struct go_goroutine *goroutine, uint64_t time,
                      uint64_t stack)
{
    struct go_thread *thread = goroutine->thread;
    restate_thread(scheduler, thread, time);
    put(scheduler, thread, time,
        (struct go_record){GO_EVENT_SYSCALL_BEGIN, {++thread->proc->sequence, stack}});
    thread->proc->status = GO_PROC_SYSCALL;
    goroutine->status = GO_STATUS_SYSCALL;
}

void go_annotate(struct go_scheduler *scheduler, struct go_goroutine *goroutine, uint64_t time,
                 struct go_record record)
{
    put(scheduler, goroutine->thread, time, record);
}
