#include "reconstruct/go/procs.h"

#include "base/memory.h"

static uint64_t log_change(struct go_thread *thread, enum timeline_kind kind)
{
    struct ledger *ledger = thread->process->scheduler->ledger;
    struct flow_thread *flow = thread->flow;
    flow->now = GREATER(flow->now, ledger->now);
    struct timeline_event event = {.time = flow->now,
                                   .value = thread->proc.number - 1,
                                   .track = flow->track,
                                   .thread = flow->track,
                                   .kind = kind};
    return timeline_log_append(ledger->log, &event);
}

void procs_acquire(struct go_thread *thread)
{
    struct go_process *process = thread->process;
    if (thread->proc.number)
        return;
    if (process->idle_procs.count)
        thread->proc.number = process->idle_procs.items[--process->idle_procs.count];
    else
        thread->proc.number = (uint32_t)process->proc_owners.count + 1;
    vector_cover(&process->proc_owners, thread->proc.number - 1);
    process->proc_owners.items[thread->proc.number - 1] = thread;
    thread->proc.position = log_change(thread, TIMELINE_PROC_START);
    thread->proc.since = thread->flow->now;
}

void procs_finish(struct go_thread *thread)
{
    struct ledger *ledger = thread->process->scheduler->ledger;
    if (thread->proc.number)
        timeline_log_set_duration(ledger->log, thread->proc.position,
                                  GREATER(thread->flow->now, ledger->now) - thread->proc.since);
}

void procs_release(struct go_thread *thread)
{
    struct go_process *process = thread->process;
    if (!thread->proc.number)
        return;
    procs_finish(thread);
    log_change(thread, TIMELINE_PROC_STOP);
    process->proc_owners.items[thread->proc.number - 1] = NULL;
    vector_push(&process->idle_procs, thread->proc.number);
    thread->proc.number = 0;
}

bool procs_retake(struct go_process *process)
{
    struct go_thread *victim = NULL;
    VECTOR_EACH (owner, &process->proc_owners) {
        const struct goroutine *goroutine = *owner ? (*owner)->goroutine : NULL;
        if (goroutine && goroutine->state == GOROUTINE_IN_SYSCALL &&
            (!victim || goroutine->since < victim->goroutine->since))
            victim = *owner;
    }
    if (victim)
        procs_release(victim);
    return victim != NULL;
}
