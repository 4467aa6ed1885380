#include "reconstruct/go/syscalls.h"

#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/procs.h"

void syscalls_enter(struct go_thread *thread, uint32_t stack)
{
    struct goroutine *goroutine = go_thread_actor(thread);
    thread->is_leaving_syscall = false;
    if (!goroutine || goroutine->state != GOROUTINE_RUNNING)
        return;
    procs_acquire(thread);
    goroutine_change(goroutine, GOROUTINE_IN_SYSCALL,
                     (struct timeline_event){.kind = TIMELINE_GO_SYSCALL, .stack = stack});
}

void syscalls_leave(struct go_thread *thread, bool has_lost_proc)
{
    struct goroutine *goroutine = go_thread_actor(thread);
    if (!goroutine || goroutine->state != GOROUTINE_IN_SYSCALL)
        return;
    if (!has_lost_proc) {
        procs_acquire(thread);
        goroutine_change(goroutine, GOROUTINE_RUNNING,
                         (struct timeline_event){.kind = TIMELINE_GO_SYSCALL_END});
        return;
    }
    procs_release(thread);
    struct timeline_event event = {.kind = TIMELINE_GO_SYSCALL_END, .flags = TIMELINE_LOST_PROC};
    goroutine_change(goroutine, GOROUTINE_RUNNABLE, event);
    event.certainty = thread->process->is_marked ? CERTAINTY_EXACT : CERTAINTY_CERTAIN;
    goroutine_start(goroutine, thread, event);
}
