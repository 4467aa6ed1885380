#include "reconstruct/go/identity.h"

#include "base/memory.h"
#include "reconstruct/go/candidates.h"
#include "reconstruct/go/certainty.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/groups.h"
#include "reconstruct/go/hindsight.h"
#include "reconstruct/go/order.h"
#include "reconstruct/go/queues.h"

/* One that a gap took out of sight, and whose stack the evidence returns into; or else a new one.
 */
static struct goroutine *unseen_goroutine(const struct inquiry *inquiry,
                                          const struct evidence *evidence)
{
    struct link *link = inquiry->is_new ? NULL : inquiry->process->unseen.first;
    for (size_t i = 0; link && i < MAX_CANDIDATES; i++, link = link->next)
        if (evidence_reaches(inquiry->scheduler, evidence, &group_member(link)->stack))
            return group_member(link);
    struct goroutine *goroutine = goroutine_discover(inquiry->process);
    goroutine->is_new = inquiry->is_new;
    return goroutine;
}

/* A goroutine that was never seen to stop can still have been seen to be woken. */
static struct token *unbound_held_wake(const struct inquiry *inquiry)
{
    struct token *held = queued_token(inquiry->thread->held.first);
    if (!held || !held->is_wake || inquiry->is_new)
        return NULL;
    queues_unbind(inquiry->process, held);
    return held;
}

/* Where the thread's own history says who is next. */
static struct goroutine *known_goroutine(const struct inquiry *inquiry)
{
    const struct go_thread *thread = inquiry->thread;
    struct goroutine *previous = scheduler_goroutine(inquiry->scheduler, thread->previous);
    if (thread->choice == CHOICE_COROUTINE && !inquiry->is_new) {
        struct goroutine *partner = scheduler_goroutine(inquiry->scheduler, thread->partner);
        return partner && partner->group && candidates_include(inquiry, partner->group) ? partner
                                                                                        : NULL;
    }
    return thread->choice >= CHOICE_LOCKED && previous && previous->group ? previous : NULL;
}

static struct token *token_of_known(const struct inquiry *inquiry, struct goroutine *goroutine)
{
    struct token *token = goroutine->token;
    if (inquiry->thread->choice == CHOICE_LOCKED && !token) {
        inquiry->scheduler->fits.count = 0;
        vector_push(&inquiry->scheduler->fits, goroutine->group);
        token = candidates_any_token(inquiry);
        token = token && token->is_wake ? token : NULL;
        if (token) {
            queues_unbind(inquiry->process, token);
            queues_bind(token, goroutine);
        }
    } else if (token && token->is_wake && inquiry->thread->choice != CHOICE_LOCKED) {
        queues_unbind(inquiry->process, token);
        token = NULL;
    }
    return token;
}

static bool resume_known(const struct inquiry *inquiry, struct goroutine *goroutine,
                         struct resumption *resumption)
{
    struct go_thread *thread = inquiry->thread;
    if (thread->choice == CHOICE_LOCKED && !order_is_last_chance(thread) && !goroutine->token &&
        !candidates_expected_token(inquiry)) {
        order_await_cause(thread, true);
        return false;
    }
    /* A guess may have given the thread's own to another meanwhile. */
    bool is_sure = thread->choice == CHOICE_COROUTINE
                       ? inquiry->process->is_complete && certainty_is_only_fit(goroutine)
                       : goroutine->stopped_at == thread->previous_stop;
    if (!is_sure)
        groups_note_guess(inquiry->scheduler);
    *resumption = (struct resumption){.goroutine = goroutine,
                                      .token = token_of_known(inquiry, goroutine),
                                      .certainty = is_sure ? CERTAINTY_CERTAIN : CERTAINTY_GUESSED,
                                      .waker_certainty = CERTAINTY_GUESSED};
    return true;
}

/* Holds the thread back if the evidence leads into a goroutine that still seems to be running. */
static bool awaits_stop(const struct inquiry *inquiry, const struct evidence *evidence)
{
    VECTOR_EACH (other, &inquiry->process->threads) {
        const struct goroutine *goroutine = (*other)->goroutine;
        if (goroutine && goroutine->state == GOROUTINE_RUNNING &&
            evidence_find_junction(evidence, &goroutine->stack).depth &&
            order_awaits_stop(inquiry->thread, *other))
            return true;
    }
    return false;
}

/* Evidence that ends too soon to meet a stopped stack is continued with one seen before. */
static bool find_junctions(struct go_process *process, struct evidence *evidence)
{
    if (!evidence->recoverer && groups_find_junctions(process, evidence))
        return true;
    groups_recall_stack(process, evidence);
    return groups_find_junctions(process, evidence);
}

/* The thread had its goroutine before the recording began, so no other can have run that since. */
static bool was_chosen_unseen(const struct go_thread *thread)
{
    return !thread->process->is_complete && !thread->has_switched &&
           thread->choice == CHOICE_UNKNOWN;
}

/* Whether the thread holds a wake that is older than every stop that fits, so that it was for a
 * goroutine that stopped before the recording began. */
static bool holds_older_wake(const struct inquiry *inquiry)
{
    const struct token *held = queued_token(inquiry->thread->held.first);
    if (inquiry->process->is_complete || inquiry->process->has_rough_time || !held ||
        !held->is_wake || !inquiry->scheduler->fits.count)
        return false;
    VECTOR_EACH (fit, &inquiry->scheduler->fits)
        if ((*fit)->kind == WAIT_NONE || (*fit)->oldest_stop < held->picked_at)
            return false;
    return true;
}

bool identity_infer(struct go_thread *thread, const struct flow_event *landing,
                    struct resumption *resumption)
{
    struct go_process *process = thread->process;
    struct inquiry inquiry = {
        thread, process, process->scheduler, landing, landing->flags & FLOW_TO_ENTRY, false};
    struct evidence evidence = {0};
    enum fit fit = FIT_NONE;
    bool is_stranger = false;
    inquiry.scheduler->fits.count = 0;
    if (!inquiry.is_new) {
        evidence = evidence_gather(thread, landing);
        fit = groups_find_fits(process, &evidence);
        is_stranger = was_chosen_unseen(thread) || !hindsight_apply(thread, landing) ||
                      holds_older_wake(&inquiry);
    }
    if (is_stranger)
        fit = FIT_NONE;
    bool is_last_chance = order_is_last_chance(thread);
    if (is_last_chance && !inquiry.is_new && !is_stranger)
        hindsight_learn(thread, &evidence, fit);
    /* With no goroutine unseen, a misfit is one whose slices are out of order, or else one that was
     * mistaken for its twin before. */
    bool is_misfit = fit == FIT_NONE && is_last_chance && process->is_complete && !inquiry.is_new;
    if (is_misfit && !find_junctions(process, &evidence) && awaits_stop(&inquiry, &evidence))
        return false;
    if (fit == FIT_NONE && !is_misfit)
        inquiry.scheduler->fits.count = 0;

    struct goroutine *goroutine = known_goroutine(&inquiry);
    if (goroutine)
        return resume_known(&inquiry, goroutine, resumption);

    bool is_switch = thread->choice == CHOICE_COROUTINE && !inquiry.is_new;
    struct token *token = is_switch ? NULL : candidates_expected_token(&inquiry);
    bool was_expected = token && token->in_queue.list == &thread->held;
    if (!token && !is_last_chance && !(is_switch && fit != FIT_NONE)) {
        order_await_cause(thread, fit != FIT_NONE);
        return false;
    }
    if (!token && !is_switch)
        token = candidates_any_token(&inquiry);
    /* Every creation has been seen, so one of them was misread. */
    inquiry.doubts_entries = !token && inquiry.is_new && process->is_complete;
    if (inquiry.doubts_entries)
        token = candidates_any_token(&inquiry);
    goroutine = token ? candidates_goroutine_of(&inquiry, token) : candidates_oldest(&inquiry);
    if (goroutine && !token && goroutine->token && goroutine->token->is_wake)
        queues_unbind(process, goroutine->token);
    bool is_sure =
        goroutine &&
        (inquiry.is_new
             ? certainty_starts_alone(process, goroutine->entry) && !inquiry.doubts_entries
             : process->is_complete && fit == FIT_FULLY && certainty_is_only_fit(goroutine));
    if (!is_sure)
        groups_note_guess(inquiry.scheduler);
    if (goroutine) {
        hindsight_note_guess(thread, landing, goroutine, !was_expected || thread->had_other_victim);
        certainty_update_doubt(goroutine, &evidence);
    }
    *resumption = (struct resumption){
        .goroutine = goroutine ? goroutine : unseen_goroutine(&inquiry, &evidence),
        .token = goroutine ? goroutine->token : unbound_held_wake(&inquiry),
        .certainty = is_sure ? CERTAINTY_CERTAIN : CERTAINTY_GUESSED,
        .waker_certainty = is_sure && (was_expected || process->tokens.count == 1)
                               ? CERTAINTY_CERTAIN
                               : CERTAINTY_GUESSED,
        .is_stale = !goroutine,
        .is_misfit = is_misfit && goroutine,
        .evidence = evidence,
    };
    return true;
}
