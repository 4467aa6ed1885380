#include "reconstruct/go/order.h"

#include "base/memory.h"
#include "reconstruct/go/hindsight.h"

enum {
    ROUGH_RUN = 500,          /* instructions at one time; a switch takes about as many */
    LONGEST_DELAY = 20000000, /* that an event may suffer, to let a goroutine stop first */
    MAX_STAMP_DOUBT = 2000,   /* instructions */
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

static void note_time(struct go_thread *thread, const struct flow_event *event)
{
    if (is_later(event, thread->stamp) || event->instructions < thread->stamp_instructions) {
        uint64_t unwatched =
            event->instructions - LESSER(thread->last_instructions, event->instructions);
        thread->stamp_instructions = event->instructions - LESSER(unwatched / 2, MAX_STAMP_DOUBT);
        thread->stamp = event->time;
        thread->first_instructions = event->instructions;
    }
    thread->process->has_rough_time |= event->instructions > thread->first_instructions + ROUGH_RUN;
    thread->last_instructions = event->instructions;
}

/* When the present event probably happened, if instructions ran evenly between two timestamps. */
static uint64_t likely_time(struct go_thread *thread)
{
    const struct flow_event *present = thread->flow->run->next;
    struct lookahead lookahead = go_thread_look_ahead(thread);
    uint64_t last = present->instructions;
    for (const struct flow_event *event;
         (event = lookahead_next(&lookahead)) && event->kind != FLOW_END;) {
        if (!(event->flags & FLOW_PINNED))
            continue;
        if (is_later(event, present->time)) {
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

/* Whether the slice that starts now does anything that another thread could be waiting for, before
 * the next timestamp. */
static bool acts_soon(struct go_thread *thread)
{
    uint64_t time = thread->flow->run->next->time;
    struct lookahead lookahead = go_thread_look_ahead(thread);
    for (const struct flow_event *event;
         (event = lookahead_next(&lookahead)) && !is_later(event, time);)
        if (scheduler_role_entered(thread->process->scheduler, event) >= ROLE_SCHEDULER_INIT)
            return true;
    return false;
}

enum model_verdict order_await_cause(struct go_thread *thread, bool can_settle)
{
    thread->can_settle = can_settle;
    threads_wait(threads_of(thread), thread->flow, deadline(thread));
    return MODEL_WAIT;
}

bool order_awaits_turn(struct go_thread *thread, const struct flow_event *sequel)
{
    if (!order_is_guessed(thread->process) || thread->turn == TURN_TAKEN)
        return false;
    if (thread->flow->has_waited_out) {
        thread->flow->has_waited_out = false;
        thread->turn = TURN_TAKEN;
        return false;
    }
    if (thread->turn == TURN_NONE) {
        const struct flow_event *present = thread->flow->run->next;
        bool is_idle = present->detail == SITE_GOGO && !acts_soon(thread);
        thread->turn = is_idle ? TURN_PUT_OFF : TURN_AWAITED;
        /* A claim that would keep a goroutine from others beyond this timestamp goes last. */
        thread->turn_time = is_idle || (sequel && is_later(sequel, present->time))
                                ? deadline(thread) - CLOCK_SKEW
                                : GREATER(likely_time(thread), hindsight_delay(thread));
    }
    threads_wait(threads_of(thread), thread->flow, thread->turn_time);
    return true;
}

/* Of the waiting threads that could go on, the one that is due first; or NULL. One that has
 * been told to already is passed over, or two threads could give way for ever. */
static struct go_thread *first_due(const struct go_thread *thread, bool by_settling)
{
    struct go_thread *first = NULL;
    VECTOR_EACH (flow, &threads_of(thread)->waiting) {
        struct go_thread *other = (*flow)->model_state;
        if (other &&
            (by_settling ? other->can_settle && !other->must_settle
                         : other->turn == TURN_AWAITED) &&
            (!first || (*flow)->deadline < first->flow->deadline))
            first = other;
    }
    return first;
}

bool order_gives_way(struct go_thread *thread, const struct flow_event *event)
{
    note_time(thread, event);
    if (!thread->flow->has_waited_out || thread->turn == TURN_AWAITED ||
        thread->turn == TURN_PUT_OFF)
        return false;
    struct go_thread *next = first_due(thread, false);
    if (next)
        next->turn = TURN_TAKEN;
    else if (!thread->can_settle && (next = first_due(thread, true)))
        next->must_settle = true;
    else
        return false;
    thread->flow->has_waited_out = false;
    threads_retry(threads_of(thread));
    order_await_cause(thread, thread->can_settle);
    return true;
}

bool order_awaits_stop(struct go_thread *thread, struct go_thread *holder)
{
    uint64_t limit = thread->flow->run->next->time + LONGEST_DELAY;
    if (!thread->process->is_complete || !thread->process->has_rough_time || holder == thread ||
        (thread->goroutine && thread->must_settle) ||
        (thread->flow->has_waited_out && thread->flow->deadline >= limit))
        return false;
    if (holder->flow->is_waiting && !holder->must_settle) {
        holder->turn = TURN_TAKEN;
        holder->must_settle = true;
        threads_retry(threads_of(thread));
    }
    thread->can_settle = false;
    thread->flow->has_waited_out = false;
    threads_wait(threads_of(thread), thread->flow, limit);
    return true;
}

void order_blame(struct go_thread *thread, const struct claim *claim)
{
    if (order_is_guessed(thread->process) && claim->thread != thread->flow->id &&
        claim->deadline > thread->flow->run->next->time)
        hindsight_hold_back(thread->process, claim, LESSER(claim->deadline, deadline(thread)));
}

void order_claim(struct go_thread *thread, struct claim *claim, bool is_ready)
{
    if (!order_is_guessed(thread->process))
        return;
    if (!is_ready)
        order_blame(thread, claim);
    *claim = (struct claim){thread->flow->id, hindsight_moment(thread->flow->run->next),
                            deadline(thread)};
}
