#include "decode/gotrace/order.h"

#include "base/memory.h"

/* A goroutine's or a P's entry packs the low bits of its generation, a sequence number within that
 * generation, and a status. */
enum {
    STATUS_BITS = 3,
    SEQUENCE_BITS = 45,
};

static uint64_t pack(const struct gotrace_order *order, uint64_t sequence, unsigned status)
{
    uint64_t count = sequence & ((UINT64_C(1) << SEQUENCE_BITS) - 1);
    return (order->generation << SEQUENCE_BITS | count) << STATUS_BITS | status;
}

static unsigned status_of(const struct map *table, uint64_t id)
{
    return map_get(table, id, 0) & ((1 << STATUS_BITS) - 1);
}

static bool change(struct map *table, uint64_t id, unsigned from, unsigned to)
{
    uint64_t entry = map_get(table, id, 0);
    if ((entry & ((1 << STATUS_BITS) - 1)) != from)
        return false;
    map_set(table, id, 0, to ? entry - from + to : 0);
    return true;
}

/* The same for an event that carries the next sequence number. */
static bool advance(const struct gotrace_order *order, struct map *table, uint64_t id,
                    uint64_t sequence, unsigned from, unsigned to)
{
    if (map_get(table, id, 0) != pack(order, sequence - 1, from))
        return false;
    map_set(table, id, 0, pack(order, sequence, to));
    return true;
}

static enum order_verdict possible_if(bool condition)
{
    return condition ? ORDER_TAKEN : ORDER_IMPOSSIBLE;
}

struct gotrace_thread *gotrace_order_thread(struct gotrace_order *order, uint64_t id)
{
    struct gotrace_thread *thread = map_get_pointer(&order->threads, id, 0);
    if (!thread) {
        thread = xmalloc(sizeof *thread);
        *thread = (struct gotrace_thread){.id = id, .proc = GO_TRACE_NO_PROC};
        map_set_pointer(&order->threads, id, 0, thread);
    }
    return thread;
}

static enum order_verdict declare_proc(struct gotrace_order *order, struct gotrace_thread *thread,
                                       struct gotrace_event *event)
{
    uint64_t proc = event->args[0], status = event->args[1];
    unsigned known = status_of(&order->procs, proc);
    bool is_held = status == GO_PROC_RUNNING || status == GO_PROC_SYSCALL;
    if (status == GO_PROC_ABANDONED && known == GO_PROC_SYSCALL)
        status = GO_PROC_SYSCALL;
    if (proc == GO_TRACE_NO_PROC || !status || status > GO_PROC_ABANDONED ||
        (known && known != status))
        return ORDER_IMPOSSIBLE;
    map_set(&order->procs, proc, 0, pack(order, 0, (unsigned)status));
    if (is_held)
        thread->proc = proc;
    event->args[1] = status;
    return ORDER_TAKEN;
}

static enum order_verdict steal_proc(struct gotrace_order *order, const uint64_t *args)
{
    if (advance(order, &order->procs, args[0], args[1], GO_PROC_ABANDONED, GO_PROC_IDLE))
        return ORDER_TAKEN;
    if (!advance(order, &order->procs, args[0], args[1], GO_PROC_SYSCALL, GO_PROC_IDLE))
        return ORDER_TOO_EARLY;
    struct gotrace_thread *victim = map_get_pointer(&order->threads, args[2], 0);
    if (!victim || victim->proc != args[0])
        return ORDER_IMPOSSIBLE;
    victim->proc = GO_TRACE_NO_PROC;
    return ORDER_TAKEN;
}

static enum order_verdict declare_goroutine(struct gotrace_order *order,
                                            struct gotrace_thread *thread,
                                            struct gotrace_event *event)
{
    uint64_t id = event->args[0], status = event->args[2];
    unsigned known = status_of(&order->goroutines, id);
    if (!id || !status || status > GO_STATUS_WAITING || (known && known != status))
        return ORDER_IMPOSSIBLE;
    map_set(&order->goroutines, id, 0, pack(order, 0, (unsigned)status));
    if (status == GO_STATUS_SYSCALL) {
        thread = gotrace_order_thread(order, event->args[1]);
        event->thread = thread->id;
    }
    if (status == GO_STATUS_SYSCALL || status == GO_STATUS_RUNNING)
        thread->goroutine = id;
    return ORDER_TAKEN;
}

static enum order_verdict create(struct gotrace_order *order, uint64_t id, enum go_status status)
{
    if (!id || status_of(&order->goroutines, id))
        return ORDER_IMPOSSIBLE;
    map_set(&order->goroutines, id, 0, pack(order, 0, status));
    return ORDER_TAKEN;
}

static enum order_verdict leave(struct gotrace_order *order, struct gotrace_thread *thread,
                                enum go_status from, enum go_status to)
{
    uint64_t id = thread->goroutine;
    thread->goroutine = 0;
    return possible_if(change(&order->goroutines, id, from, to));
}

static enum order_verdict switch_to(struct gotrace_order *order, struct gotrace_thread *thread,
                                    const uint64_t *args, enum go_status left_as)
{
    if (!advance(order, &order->goroutines, args[0], args[1], GO_STATUS_WAITING, GO_STATUS_RUNNING))
        return ORDER_TOO_EARLY;
    enum order_verdict verdict = leave(order, thread, GO_STATUS_RUNNING, left_as);
    thread->goroutine = args[0];
    return verdict;
}

static enum order_verdict count_cycle(struct gotrace_order *order, uint64_t sequence)
{
    if (order->knows_cycle && sequence != order->cycle + 1)
        return ORDER_TOO_EARLY;
    order->knows_cycle = true;
    order->cycle = sequence;
    return ORDER_TAKEN;
}

static enum order_verdict take_proc_event(struct gotrace_order *order,
                                          struct gotrace_thread *thread,
                                          struct gotrace_event *event)
{
    const uint64_t *args = event->args;
    switch (event->kind) {
    case GO_EVENT_PROC_STATUS:
        return declare_proc(order, thread, event);
    case GO_EVENT_PROC_STEAL:
        return steal_proc(order, args);
    case GO_EVENT_PROC_START:
        if (thread->proc != GO_TRACE_NO_PROC ||
            !advance(order, &order->procs, args[0], args[1], GO_PROC_IDLE, GO_PROC_RUNNING))
            return ORDER_TOO_EARLY;
        thread->proc = args[0];
        return ORDER_TAKEN;
    default:
        thread->proc = GO_TRACE_NO_PROC;
        return possible_if(change(&order->procs, event->proc, GO_PROC_RUNNING, GO_PROC_IDLE) ||
                           change(&order->procs, event->proc, GO_PROC_SYSCALL, GO_PROC_IDLE));
    }
}

static enum order_verdict take_syscall_event(struct gotrace_order *order,
                                             struct gotrace_thread *thread,
                                             const struct gotrace_event *event)
{
    struct map *goroutines = &order->goroutines, *procs = &order->procs;
    switch (event->kind) {
    case GO_EVENT_SYSCALL_BEGIN:
        return possible_if(
            change(goroutines, thread->goroutine, GO_STATUS_RUNNING, GO_STATUS_SYSCALL) &&
            advance(order, procs, thread->proc, event->args[0], GO_PROC_RUNNING, GO_PROC_SYSCALL));
    case GO_EVENT_SYSCALL_END:
        return possible_if(
            change(goroutines, thread->goroutine, GO_STATUS_SYSCALL, GO_STATUS_RUNNING) &&
            change(procs, thread->proc, GO_PROC_SYSCALL, GO_PROC_RUNNING));
    case GO_EVENT_SYSCALL_END_BLOCKED:
        if (status_of(procs, thread->proc) == GO_PROC_SYSCALL)
            return ORDER_TOO_EARLY;
        return leave(order, thread, GO_STATUS_SYSCALL, GO_STATUS_RUNNABLE);
    case GO_EVENT_CREATE_SYSCALL:
        thread->goroutine = event->args[0];
        return event->goroutine ? ORDER_IMPOSSIBLE
                                : create(order, event->args[0], GO_STATUS_SYSCALL);
    default:
        change(procs, thread->proc, GO_PROC_SYSCALL, GO_PROC_ABANDONED);
        thread->proc = GO_TRACE_NO_PROC;
        return leave(order, thread, GO_STATUS_SYSCALL, GO_STATUS_NONE);
    }
}

enum order_verdict gotrace_order_take(struct gotrace_order *order, struct gotrace_thread *thread,
                                      struct gotrace_event *event)
{
    const uint64_t *args = event->args;
    event->thread = thread->id;
    event->proc = thread->proc;
    event->goroutine = thread->goroutine;
    switch (event->kind) {
    case GO_EVENT_PROC_STATUS:
    case GO_EVENT_PROC_START:
    case GO_EVENT_PROC_STOP:
    case GO_EVENT_PROC_STEAL:
        return take_proc_event(order, thread, event);
    case GO_EVENT_SYSCALL_BEGIN:
    case GO_EVENT_SYSCALL_END:
    case GO_EVENT_SYSCALL_END_BLOCKED:
    case GO_EVENT_CREATE_SYSCALL:
    case GO_EVENT_DESTROY_SYSCALL:
        return take_syscall_event(order, thread, event);
    case GO_EVENT_STATUS:
    case GO_EVENT_STATUS_STACK:
        return declare_goroutine(order, thread, event);
    case GO_EVENT_CREATE:
        return create(order, args[0], GO_STATUS_RUNNABLE);
    case GO_EVENT_CREATE_BLOCKED:
        return create(order, args[0], GO_STATUS_WAITING);
    case GO_EVENT_START:
        if (!advance(order, &order->goroutines, args[0], args[1], GO_STATUS_RUNNABLE,
                     GO_STATUS_RUNNING))
            return ORDER_TOO_EARLY;
        thread->goroutine = args[0];
        return possible_if(!event->goroutine);
    case GO_EVENT_UNBLOCK:
        return advance(order, &order->goroutines, args[0], args[1], GO_STATUS_WAITING,
                       GO_STATUS_RUNNABLE)
                   ? ORDER_TAKEN
                   : ORDER_TOO_EARLY;
    case GO_EVENT_STOP:
        return leave(order, thread, GO_STATUS_RUNNING, GO_STATUS_RUNNABLE);
    case GO_EVENT_BLOCK:
        return leave(order, thread, GO_STATUS_RUNNING, GO_STATUS_WAITING);
    case GO_EVENT_DESTROY:
        return leave(order, thread, GO_STATUS_RUNNING, GO_STATUS_NONE);
    case GO_EVENT_SWITCH:
        return switch_to(order, thread, args, GO_STATUS_WAITING);
    case GO_EVENT_SWITCH_DESTROY:
        return switch_to(order, thread, args, GO_STATUS_NONE);
    case GO_EVENT_GC_ACTIVE:
    case GO_EVENT_GC_BEGIN:
    case GO_EVENT_GC_END:
        return count_cycle(order, args[0]);
    default:
        return ORDER_TAKEN;
    }
}

void gotrace_order_free(struct gotrace_order *order)
{
    for (size_t i = 0; i < order->threads.capacity; i++)
        free((void *)(uintptr_t)order->threads.entries[i].value);
    map_free(&order->threads);
    map_free(&order->goroutines);
    map_free(&order->procs);
}
