#include "reconstruct/go/reasons.h"

#include "base/memory.h"
#include "base/text.h"
#include "reconstruct/go/sites.h"

enum {
    MAX_WAKER_DEPTH = 8,
    MAX_SEMAPHORE_DEPTH = 10,
};

const struct reason reason_of_coroutine = {"coroutine", WAIT_COROUTINE};
static const struct reason forever = {"forever", WAIT_OTHER};
static const struct reason system_wait = {"system goroutine wait", WAIT_OTHER};
static const struct reason unknown = {"unspecified", WAIT_ANY};

/* By gopark's caller, once inlining is spelled out. */
static const struct {
    const char *caller;
    struct reason reason;
} reasons[] = {
    {"runtime.chansend", {"chan send", WAIT_SEND}},
    {"runtime.chanrecv", {"chan receive", WAIT_RECEIVE}},
    {"runtime.selectgo", {"select", WAIT_SELECT}},
    {"runtime.block", {"forever", WAIT_OTHER}},
    {"runtime.main", {"forever", WAIT_OTHER}},
    {"runtime.semacquire1", {"sync", WAIT_SEMAPHORE}},
    {"sync.runtime_notifyListWait", {"sync.(*Cond).Wait", WAIT_COND}},
    {"runtime.netpollblock", {"network", WAIT_OTHER}},
    {"time.Sleep", {"sleep", WAIT_SLEEP}},
    {"runtime.(*scavengerState).sleep", {"sleep", WAIT_OTHER}},
    {"runtime.(*wakeableSleep).sleep", {"chan receive", WAIT_RECEIVE}},
    {"runtime.gcParkAssist", {"GC mark assist wait for work", WAIT_ASSIST}},
    {"runtime.bgsweep", {"GC background sweeper wait", WAIT_OTHER}},
    {"runtime.gcWaitOnMark", {"wait until GC ends", WAIT_OTHER}},
    {"runtime.gcParkStrongFromWeak", {"GC weak to strong wait", WAIT_OTHER}},
    {"internal/synctest.Run", {"synctest", WAIT_OTHER}},
    {"internal/synctest.Wait", {"synctest", WAIT_OTHER}},
};

static const struct reason *look_up(const struct image *image, uint64_t address)
{
    struct source_frame frames[8];
    size_t depth = go_image_frames_at(image_go(image), address - 1, frames, COUNT_OF(frames));
    size_t caller = depth > 1 && strcmp(frames[0].function, "runtime.goparkunlock") == 0;
    /* An operation on a nil channel parks, and then says that it cannot get there. */
    if (sites_is_unreachable(image, address))
        return &forever;
    for (size_t i = 0; depth && i < COUNT_OF(reasons); i++)
        if (strcmp(frames[caller].function, reasons[i].caller) == 0)
            return &reasons[i].reason;
    return &system_wait;
}

static const struct reason *parker_reason(const struct goroutine *goroutine)
{
    struct go_process *process = goroutine->process;
    const struct call_stack *stack = &goroutine->stack;
    const struct functions *functions = process->scheduler->ledger->timeline->functions;
    size_t known = stack->frames.count - call_stack_base(stack);
    if (known < 2)
        return &unknown;
    const struct frame *gopark = vector_last(&stack->frames) - 1;
    /* It is only a frame of its own where the build does not inline. */
    if (known > 2 &&
        strcmp(functions_get(functions, gopark[-1].function)->name, "runtime.goparkunlock") == 0)
        gopark--;
    if (!gopark->resume)
        return &unknown;
    uint64_t address = gopark->resume - process->bias;
    struct map *cache = &process->scheduler->reasons;
    const struct reason *reason = map_get_pointer(cache, (uintptr_t)process->image, address);
    if (!reason) {
        reason = look_up(process->image, address);
        map_set_pointer(cache, (uintptr_t)process->image, address, reason);
    }
    return reason;
}

/* Who owns the semaphore that the top of the stack uses. */
static enum wait_kind semaphore_kind(struct scheduler *scheduler, const struct call_stack *stack)
{
    const struct frame *frames = stack->frames.items;
    size_t count = stack->frames.count, base = call_stack_base(stack);
    enum wait_kind kind = WAIT_SEMAPHORE;
    for (size_t i = count; i-- > base && count - i < MAX_SEMAPHORE_DEPTH;) {
        enum role role = scheduler_role(scheduler, frames[i].function);
        if (role == ROLE_MUTEX_LOOP || role == ROLE_MUTEX_HAND_OVER)
            return WAIT_MUTEX;
        if (role == ROLE_WAIT_GROUP)
            return WAIT_GROUP;
        if (i == base || (role != ROLE_ACQUIRE_SEMAPHORE && role != ROLE_RELEASE_SEMAPHORE))
            continue;
        if (scheduler_is_runtime(scheduler, frames[i - 1].function))
            return WAIT_RUNTIME_SEMAPHORE;
        kind = WAIT_SYNC;
    }
    return kind;
}

struct reason reason_of_park(const struct goroutine *goroutine)
{
    struct reason reason = *parker_reason(goroutine);
    if (reason.kind == WAIT_SEMAPHORE)
        reason.kind = semaphore_kind(goroutine->process->scheduler, &goroutine->stack);
    return reason;
}

struct wake_reason reason_of_wake_by(const struct go_thread *thread, enum role role)
{
    switch (role) {
    case ROLE_SEND:
        return (struct wake_reason){WAIT_RECEIVE | WAIT_SELECT, false};
    case ROLE_RECEIVE:
        return (struct wake_reason){WAIT_SEND | WAIT_SELECT, false};
    case ROLE_CLOSE:
        return (struct wake_reason){WAIT_SEND | WAIT_RECEIVE | WAIT_SELECT, true};
    case ROLE_DEQUEUE_WAITER:
    case ROLE_RELEASE_SEMAPHORE:
        return (struct wake_reason){semaphore_kind(thread->process->scheduler, thread->flow->stack),
                                    false};
    case ROLE_RELEASE_ASSISTS:
        return (struct wake_reason){WAIT_ASSIST, false};
    case ROLE_NOTIFY:
        return (struct wake_reason){WAIT_COND, false};
    case ROLE_TIMER:
        return (struct wake_reason){WAIT_SLEEP, false};
    default:
        return (struct wake_reason){WAIT_OTHER, false};
    }
}

struct wake_reason reason_of_wake(const struct go_thread *thread)
{
    const struct call_stack *stack = thread->flow->stack;
    struct wake_reason reason = {WAIT_OTHER, false};
    for (size_t i = stack->frames.count;
         reason.kinds == WAIT_OTHER && i-- > 0 && stack->frames.count - i < MAX_WAKER_DEPTH;)
        reason = reason_of_wake_by(
            thread, scheduler_role(thread->process->scheduler, stack->frames.items[i].function));
    return reason;
}
