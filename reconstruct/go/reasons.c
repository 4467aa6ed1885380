#include "reconstruct/go/reasons.h"

#include "base/memory.h"
#include "base/text.h"
#include "reconstruct/go/callers.h"
#include "reconstruct/go/code/sites.h"
#include "reconstruct/go/modules.h"

enum {
    MAX_WAKER_DEPTH = 10,
    MAX_SEMAPHORE_DEPTH = 12,
};

const struct reason reason_of_coroutine = {"coroutine", WAIT_COROUTINE};
static const struct reason forever = {"forever", WAIT_OTHER};
static const struct reason system_wait = {"system goroutine wait", WAIT_OTHER};
static const struct reason unknown = {"unspecified", WAIT_ANY};

/* By gopark's caller. */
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

static const struct reason *look_up(const char *caller, const struct image *image, uint64_t address)
{
    /* An operation on a nil channel parks, and then says that it cannot get there. */
    if (sites_is_unreachable(image, address))
        return &forever;
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (strcmp(caller, reasons[i].caller) == 0)
            return &reasons[i].reason;
    return &system_wait;
}

static const struct reason *parker_reason(const struct goroutine *goroutine)
{
    struct go_process *process = goroutine->process;
    struct caller_walk walk = callers_walk(process, &goroutine->stack, 0);
    const struct caller *caller = callers_next(&walk);
    while (caller && (caller->role == ROLE_MCALL || caller->role == ROLE_GOPARK))
        caller = callers_next(&walk);
    if (!caller || !walk.address)
        return &unknown;
    struct map *cache = &process->scheduler->reasons;
    const struct reason *reason = map_get_pointer(cache, (uintptr_t)caller, 0);
    if (reason)
        return reason;
    const struct loaded_module *module =
        modules_of_function(process, goroutine->stack.frames.items[walk.frame].function);
    reason = module ? look_up(caller->name, module->image, walk.address - module->bias) : &unknown;
    map_set_pointer(cache, (uintptr_t)caller, 0, reason);
    return reason;
}

/* The kind of lock whose semaphore the top of the stack is using. */
static enum wait_kind semaphore_kind(struct caller_walk walk)
{
    enum wait_kind kind = WAIT_SEMAPHORE;
    bool is_user = false;
    const struct caller *caller;
    for (size_t i = 0; i < MAX_SEMAPHORE_DEPTH && (caller = callers_next(&walk)); i++) {
        if (caller->role == ROLE_MUTEX_LOOP || caller->role == ROLE_MUTEX_HAND_OVER)
            return WAIT_MUTEX;
        if (caller->role == ROLE_WAIT_GROUP)
            return WAIT_GROUP;
        if (is_user && text_starts_with(caller->name, "runtime."))
            return WAIT_RUNTIME_SEMAPHORE;
        kind = is_user ? WAIT_SYNC : kind;
        is_user = caller->role == ROLE_ACQUIRE_SEMAPHORE || caller->role == ROLE_RELEASE_SEMAPHORE;
    }
    return kind;
}

struct reason reason_of_park(const struct goroutine *goroutine)
{
    struct reason reason = *parker_reason(goroutine);
    if (reason.kind == WAIT_SEMAPHORE)
        reason.kind = semaphore_kind(callers_walk(goroutine->process, &goroutine->stack, 0));
    return reason;
}

struct wake_reason reason_of_wake_by(const struct go_thread *thread, enum role role,
                                     uint64_t address)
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
        return (struct wake_reason){
            semaphore_kind(callers_walk(thread->process, thread->flow->stack, address)), false};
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

struct wake_reason reason_of_wake(const struct go_thread *thread, uint64_t address)
{
    struct caller_walk walk = callers_walk(thread->process, thread->flow->stack, address);
    struct wake_reason reason = {WAIT_OTHER, false};
    const struct caller *caller;
    for (size_t i = 0;
         reason.kinds == WAIT_OTHER && i < MAX_WAKER_DEPTH && (caller = callers_next(&walk)); i++)
        reason = reason_of_wake_by(thread, caller->role, address);
    return reason;
}
