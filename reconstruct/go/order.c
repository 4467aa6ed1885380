#include "reconstruct/go/order.h"

#include "base/memory.h"

enum {
    ROUGH_RUN = 500,          /* instructions at one time; a switch takes about as many */
    LONGEST_DELAY = 20000000, /* that an event may suffer, to let its cause come first */
    JITTER = 4,               /* by which one time can be restated, in nanoseconds */
    CLOCK_SKEW = 200,         /* between two CPUs, in nanoseconds */
    LONGEST_WAIT = 100000000, /* where no later time is in sight */
};

static struct threads *threads_of(const struct go_thread *thread)
{
    return thread->process->scheduler->threads;
}

static bool is_later(const struct flow_event *event, uint64_t time)
{
    return event->time > time + JITTER;
}

void order_note_time(struct go_thread *thread, const struct flow_event *event)
{
    if (is_later(event, thread->stamp.time) || event->instructions < thread->stamp.instructions) {
        thread->stamp.time = event->time;
        thread->stamp.instructions = event->instructions;
    }
    thread->process->has_rough_time |= event->instructions > thread->stamp.instructions + ROUGH_RUN;
}

/* The latest time at which the present event can really have happened. */
static uint64_t deadline(struct go_thread *thread)
{
    uint64_t time = thread->flow->run->next->time;
    struct lookahead lookahead = go_thread_look_ahead(thread);
    /* Only events that are never folded may count. */
    size_t depth = 0;
    for (const struct flow_event *event; (event = lookahead_next(&lookahead));) {
        bool is_firm = event->flags & FLOW_PINNED || event->kind == FLOW_END ||
                       (event->kind == FLOW_RETURN && !depth);
        if (is_firm && is_later(event, time))
            return event->time + CLOCK_SKEW;
        if (is_firm)
            depth = 0;
        else if (event->kind == FLOW_CALL)
            depth++;
        else if (event->kind == FLOW_RETURN)
            depth--;
    }
    return time + LONGEST_WAIT;
}

enum model_verdict order_await_cause(struct go_thread *thread)
{
    threads_wait(threads_of(thread), thread->flow, deadline(thread));
    return MODEL_WAIT;
}

bool order_awaits_known_cause(struct go_thread *thread)
{
    const struct go_process *process = thread->process;
    uint64_t limit = thread->flow->run->next->time + LONGEST_DELAY;
    if (!process->is_complete || !process->counts_stops || process->has_unmarked_code ||
        thread->flow->deadline >= limit)
        return false;
    thread->flow->has_waited_out = false;
    threads_wait(threads_of(thread), thread->flow, limit);
    return true;
}
