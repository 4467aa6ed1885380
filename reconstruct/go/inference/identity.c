#include "reconstruct/go/inference/identity.h"

#include "base/memory.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/inference/candidates.h"
#include "reconstruct/go/inference/certainty.h"
#include "reconstruct/go/inference/groups.h"
#include "reconstruct/go/inference/queues.h"
#include "reconstruct/go/order.h"

/* A goroutine that a gap hid, and whose stack the evidence returns into; or else a new goroutine.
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

/* For the cases in which the thread's own last steps decide which goroutine it resumes. */
static struct goroutine *known_goroutine(const struct inquiry *inquiry)
{
    const struct go_thread *thread = inquiry->thread;
    struct goroutine *previous = scheduler_goroutine(inquiry->scheduler, thread->previous);
    if (thread->queues.choice == CHOICE_COROUTINE && !inquiry->is_new) {
        struct goroutine *partner = scheduler_goroutine(inquiry->scheduler, thread->partner);
        return partner && partner->group && candidates_include(inquiry, partner->group) ? partner
                                                                                        : NULL;
    }
    return thread->queues.choice >= CHOICE_LOCKED && previous && previous->group ? previous : NULL;
}

static struct token *token_of_known(const struct inquiry *inquiry, struct goroutine *goroutine)
{
    struct token *token = goroutine->token;
    if (inquiry->thread->queues.choice == CHOICE_LOCKED && !token) {
        inquiry->scheduler->fits.count = 0;
        vector_push(&inquiry->scheduler->fits, goroutine->group);
        token = candidates_any_token(inquiry);
        token = token && token->is_wake ? token : NULL;
        if (token) {
            queues_unbind(inquiry->process, token);
            queues_bind(token, goroutine);
        }
    } else if (token && token->is_wake && inquiry->thread->queues.choice != CHOICE_LOCKED) {
        queues_unbind(inquiry->process, token);
        token = NULL;
    }
    return token;
}

static bool resume_known(const struct inquiry *inquiry, struct goroutine *goroutine,
                         struct resumption *resumption)
{
    struct go_thread *thread = inquiry->thread;
    if (thread->queues.choice == CHOICE_LOCKED && !order_is_last_chance(thread) &&
        !goroutine->token && !candidates_expected_token(inquiry)) {
        order_await_cause(thread);
        return false;
    }
    /* Meanwhile, a guess may have put this thread's goroutine on another thread. */
    bool is_sure = thread->queues.choice == CHOICE_COROUTINE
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

/* Evidence that ends too soon to meet a stopped stack is continued with one seen before. */
static void find_junctions(struct go_process *process, struct evidence *evidence)
{
    if (!evidence->recoverer && groups_find_junctions(process, evidence))
        return;
    groups_recall_stack(process, evidence);
    groups_find_junctions(process, evidence);
}

bool identity_infer(struct go_thread *thread, const struct flow_event *landing,
                    struct resumption *resumption)
{
    struct go_process *process = thread->process;
    struct inquiry inquiry = {
        thread, process, process->scheduler, landing, landing->flags & FLOW_TO_ENTRY, false};
    struct evidence evidence = {0};
    enum fit fit = FIT_NONE;
    inquiry.scheduler->fits.count = 0;
    if (!inquiry.is_new) {
        evidence = evidence_gather(thread, landing);
        fit = groups_find_fits(process, &evidence);
    }
    bool is_last_chance = order_is_last_chance(thread);
    /* No gap hides any goroutine, so evidence that fits no stack means that two slices are out of
     * order, or that an earlier guess took one goroutine for another. */
    bool is_misfit = fit == FIT_NONE && is_last_chance && process->is_complete && !inquiry.is_new;
    if (is_misfit)
        find_junctions(process, &evidence);
    else if (fit == FIT_NONE)
        inquiry.scheduler->fits.count = 0;

    struct goroutine *goroutine = known_goroutine(&inquiry);
    if (goroutine)
        return resume_known(&inquiry, goroutine, resumption);

    bool is_switch = thread->queues.choice == CHOICE_COROUTINE && !inquiry.is_new;
    struct token *token = is_switch ? NULL : candidates_expected_token(&inquiry);
    bool was_expected = token && token->in_queue.list == &thread->queues.held;
    if (!token && !is_last_chance && !(is_switch && fit != FIT_NONE)) {
        order_await_cause(thread);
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
    if (goroutine)
        certainty_update_doubt(goroutine, &evidence);
    *resumption = (struct resumption){
        .goroutine = goroutine ? goroutine : unseen_goroutine(&inquiry, &evidence),
        .token = goroutine ? goroutine->token : NULL,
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
