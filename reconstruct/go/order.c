#include "reconstruct/go/order.h"

#include "base/memory.h"
#include "reconstruct/go/hindsight.h"

enum {
    MAX_STAMP_DOUBT = 2000,   /* instructions */
    CLOCK_SKEW = 200,         /* between two CPUs, in nanoseconds */
    LONGEST_WAIT = 100000000, /* where no later time is in sight */
};

static struct threads *threads_of(const struct go_thread *thread)
{
    return thread->process->scheduler->threads;
}

static void note_time(struct go_thread *thread, const struct flow_event *event)
{
    if (event->time != thread->stamp || event->instructions < thread->stamp_instructions) {
        uint64_t unwatched =
            event->instructions - LESSER(thread->last_instructions, event->instructions);
        thread->stamp_instructions = event->instructions - LESSER(unwatched / 2, MAX_STAMP_DOUBT);
        thread->stamp = event->time;
    }
    thread->last_instructions = event->instructions;
}

/* When the present event probably happened, if instructions ran evenly between two timestamps. */
static uint64_t likely_time(struct go_thread *thread)
{
    const struct flow_event *present = thread->flow->run->next;
    struct lookahead lookahead = threads_look_ahead(threads_of(thread), thread->flow);
    uint64_t last = present->instructions;
    for (const struct flow_event *event;
         (event = lookahead_next(&lookahead)) && event->kind != FLOW_END;) {
        if (!(event->flags & FLOW_PINNED))
            continue;
        if (event->time > present->time) {
            uint64_t end = last + LESSER((event->instructions - last) / 2, MAX_STAMP_DOUBT) + 1;
            double share = (double)(present->instructions - thread->stamp_instructions) /
                           (double)(end - thread->stamp_instructions);
            return present->time + (uint64_t)(share * (double)(event->time - present->time));
        }
        last = event->instructions;
    }
    return present->time;
}

/* The latest time at which the present event can really have happened. */
static uint64_t deadline(struct go_thread *thread)
{
    uint64_t time = thread->flow->run->next->time;
    struct lookahead lookahead = threads_look_ahead(threads_of(thread), thread->flow);
    /* Only events that are never folded may count. */
    size_t depth = 0;
    for (const struct flow_event *event; (event = lookahead_next(&lookahead));) {
        bool is_firm = event->flags & FLOW_PINNED || event->kind == FLOW_END ||
                       (event->kind == FLOW_RETURN && !depth);
        if (is_firm && event->time > time)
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

bool order_awaits_turn(struct go_thread *thread)
{
    if (!thread->process->has_rough_time || thread->turn == TURN_TAKEN)
        return false;
    if (thread->flow->has_waited_out) {
        thread->flow->has_waited_out = false;
        thread->turn = TURN_TAKEN;
        return false;
    }
    thread->turn = TURN_AWAITED;
    threads_wait(threads_of(thread), thread->flow,
                 GREATER(likely_time(thread), hindsight_delay(thread)));
    return true;
}

bool order_gives_way(struct go_thread *thread, const struct flow_event *event)
{
    note_time(thread, event);
    if (!thread->flow->has_waited_out || thread->turn == TURN_AWAITED)
        return false;
    struct go_thread *next = NULL;
    VECTOR_EACH (flow, &threads_of(thread)->waiting) {
        struct go_thread *other = (*flow)->model_state;
        if (other && other->turn == TURN_AWAITED &&
            (!next || (*flow)->deadline < next->flow->deadline))
            next = other;
    }
    if (!next)
        return false;
    next->turn = TURN_TAKEN;
    thread->flow->has_waited_out = false;
    threads_retry(threads_of(thread));
    order_await_cause(thread);
    return true;
}

void order_claim(struct go_thread *thread, struct claim *claim, bool is_ready)
{
    if (!thread->process->has_rough_time)
        return;
    const struct flow_event *event = thread->flow->run->next;
    uint64_t latest = deadline(thread);
    if (!is_ready && claim->thread != thread->flow->id && claim->deadline > event->time)
        hindsight_hold_back(thread->process, claim, LESSER(claim->deadline, latest));
    *claim = (struct claim){thread->flow->id, hindsight_moment(event), latest};
}
