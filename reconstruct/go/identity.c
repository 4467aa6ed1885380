#include "reconstruct/go/identity.h"

#include "base/memory.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/groups.h"
#include "reconstruct/go/hindsight.h"
#include "reconstruct/go/order.h"
#include "reconstruct/go/queues.h"
#include "reconstruct/go/thefts.h"

/* Searches stop here, so that time stays linear in the number of goroutines. */
enum {
    MAX_SEARCHED = 256
};

enum {
    RAREST_USUAL = 8, /* one wake in so many */
    ANY_PLACE = 0,
};

struct inquiry {
    struct go_thread *thread;
    struct go_process *process;
    struct scheduler *scheduler;
    const struct flow_event *landing;
    bool is_new; /* it lands on a function's entry */
};

static bool is_fit(const struct inquiry *inquiry, const struct group *group)
{
    VECTOR_EACH (fit, &inquiry->scheduler->fits)
        if (*fit == group)
            return true;
    return false;
}

/* The first waiter in line, among those that were waiting at the wake. */
static struct goroutine *first_in_line(const struct group *group, const struct token *token)
{
    struct link *first = token->reason.is_newest_first ? group->waiting.last : group->waiting.first;
    struct link *link = first;
    for (size_t i = 0; link && i < MAX_SEARCHED; i++) {
        if (group_member(link)->stopped_at < token->picked_at)
            return group_member(link);
        link = token->reason.is_newest_first ? link->previous : link->next;
    }
    return group_member(group->waiting.first);
}

/* One wrong guess must not make a place usual. */
static bool has_woken_before(const struct inquiry *inquiry, const struct token *token,
                             const struct group *group)
{
    const struct map *places = &inquiry->process->woken_places;
    return map_get(places, token->origin, group->place) * RAREST_USUAL >
           map_get(places, token->origin, ANY_PLACE);
}

static void count_wake(struct map *places, uint32_t origin, uint64_t place)
{
    map_set(places, origin, place, map_get(places, origin, place) + 1);
}

/* Of all the waiters that fit, the one that this wake is likeliest for, or NULL. */
static struct goroutine *waiter_woken_by(const struct inquiry *inquiry, const struct token *token)
{
    struct goroutine *best = NULL;
    bool is_best_usual = false;
    VECTOR_EACH (fit, &inquiry->scheduler->fits) {
        struct goroutine *waiter =
            token->reason.kinds & (*fit)->kind ? first_in_line(*fit, token) : NULL;
        bool is_usual = waiter && has_woken_before(inquiry, token, *fit);
        if (!waiter || is_usual < is_best_usual)
            continue;
        bool is_newer = best && waiter->stopped_at > best->stopped_at;
        bool were_both_there =
            best && GREATER(waiter->stopped_at, best->stopped_at) < token->picked_at;
        if (!best || is_usual > is_best_usual ||
            is_newer == (token->reason.is_newest_first && were_both_there))
            best = waiter;
        is_best_usual = is_usual;
    }
    return best;
}

/* A waiter that fits, and that was only guessed to belong to another wake; or NULL. */
static struct goroutine *claimed_waiter(const struct inquiry *inquiry, const struct token *token)
{
    VECTOR_EACH (fit, &inquiry->scheduler->fits) {
        struct goroutine *claimed = group_member((*fit)->claimed.last);
        if (token->reason.kinds & (*fit)->kind && claimed && claimed->token->is_wake)
            return claimed;
    }
    return NULL;
}

static bool token_fits(const struct inquiry *inquiry, const struct token *token)
{
    if (!token)
        return false;
    const struct goroutine *goroutine = token->goroutine;
    if (token->is_wake)
        return waiter_woken_by(inquiry, token) || claimed_waiter(inquiry, token);
    if (inquiry->is_new)
        return goroutine->is_new && (!goroutine->entry || goroutine->entry == inquiry->landing->to);
    return goroutine->group && is_fit(inquiry, goroutine->group);
}

static struct token *first_fitting(const struct inquiry *inquiry, const struct list *queue)
{
    struct link *link = queue->first;
    for (size_t i = 0; link && i < MAX_SEARCHED; i++, link = link->next)
        if (token_fits(inquiry, queued_token(link)))
            return queued_token(link);
    return NULL;
}

static bool loot_fits(const void *inquiry, const struct token *token)
{
    return !inquiry || token_fits(inquiry, token);
}

void identity_find_loot(struct go_thread *thief)
{
    struct go_process *process = thief->process;
    struct scheduler *scheduler = process->scheduler;
    size_t victims = thefts_count_victims(thief);
    if (!victims ||
        !evidence_shows_success(scheduler, threads_look_ahead(scheduler->threads, thief->flow)))
        return;
    struct evidence evidence;
    struct inquiry inquiry = {thief, process, scheduler,
                              victims > 1 ? evidence_foresee(thief, &evidence) : NULL, false};
    inquiry.is_new = inquiry.landing && inquiry.landing->flags & FLOW_TO_ENTRY;
    if (inquiry.landing && (inquiry.is_new || groups_find_fits(process, &evidence) == FIT_NONE))
        scheduler->fits.count = 0;
    struct token *loot = thefts_find_loot(
        thief, (struct loot_filter){loot_fits, inquiry.landing ? &inquiry : NULL}, false);
    if (loot)
        queues_take_loot(thief, loot);
}

static struct token *stolen_token(const struct inquiry *inquiry)
{
    /* A victim may have missed its token before the thief got to run it. With rough time, the wake
     * that made the loot may be yet to come. */
    struct token *loose = first_fitting(inquiry, &inquiry->process->loose);
    bool is_wary = inquiry->process->has_rough_time && !order_is_last_chance(inquiry->thread);
    struct token *loot = thefts_find_loot(inquiry->thread, (struct loot_filter){loot_fits, inquiry},
                                          !loose && !is_wary);
    return loot ? loot : loose;
}

/* The token that the replayed queues point to, if it fits. */
static struct token *expected_token(const struct inquiry *inquiry)
{
    struct go_thread *thread = inquiry->thread;
    struct token *held = queued_token(thread->held.first);
    if (token_fits(inquiry, held))
        return held;
    if (thread->choice == CHOICE_STOLEN_NEXT || thread->choice == CHOICE_STOLEN_RING)
        return stolen_token(inquiry);
    if (thread->choice == CHOICE_LOCKED)
        return first_fitting(inquiry, &inquiry->process->loose);
    return NULL;
}

/* Any token that fits: first from where the thread took one, then the oldest. */
static struct token *any_token(const struct inquiry *inquiry)
{
    struct go_thread *thread = inquiry->thread;
    struct token *token = thread->held_from ? first_fitting(inquiry, thread->held_from) : NULL;
    if (!token)
        token = first_fitting(inquiry, &inquiry->process->loose);
    struct link *oldest = inquiry->process->tokens.first, *newest = inquiry->process->tokens.last;
    for (size_t i = 0; !token && oldest && i < MAX_SEARCHED; i++, oldest = oldest->next)
        if (token_fits(inquiry, LIST_OWNER(oldest, struct token, in_process)))
            token = LIST_OWNER(oldest, struct token, in_process);
    for (size_t i = 0; !token && oldest && i < MAX_SEARCHED; i++, newest = newest->previous)
        if (token_fits(inquiry, LIST_OWNER(newest, struct token, in_process)))
            token = LIST_OWNER(newest, struct token, in_process);
    return token;
}

static size_t count_waiters(const struct inquiry *inquiry, const struct token *token)
{
    size_t count = 0;
    VECTOR_EACH (fit, &inquiry->scheduler->fits)
        count += token->reason.kinds & (*fit)->kind ? (*fit)->waiting.count : 0;
    return count;
}

/* Waiters are woken in line, but need not run in that order. So the earlier wakes of the same kind
 * get their waiters first. */
static void bind_earlier_wakes(const struct inquiry *inquiry, const struct token *token)
{
    struct go_process *process = inquiry->process;
    const struct group *likeliest = waiter_woken_by(inquiry, token)->group;
    struct link *link = process->unbound_tokens.first;
    size_t waiters = count_waiters(inquiry, token);
    for (size_t i = 0; link && i < MAX_SEARCHED && waiters > 1; i++) {
        struct token *earlier = LIST_OWNER(link, struct token, in_unbound);
        link = link->next;
        bool is_alike =
            earlier->origin == token->origin || has_woken_before(inquiry, earlier, likeliest);
        struct goroutine *waiter = earlier->picked_at < token->picked_at && is_alike
                                       ? waiter_woken_by(inquiry, earlier)
                                       : NULL;
        if (waiter && waiter->stopped_at < earlier->picked_at) {
            queues_bind(earlier, waiter);
            waiters--;
        }
    }
}

static struct goroutine *goroutine_of(const struct inquiry *inquiry, struct token *token)
{
    struct go_process *process = inquiry->process;
    if (!token->is_wake || (token->goroutine && is_fit(inquiry, token->goroutine->group)))
        return token->goroutine;
    queues_unbind(process, token);
    if (!waiter_woken_by(inquiry, token))
        queues_unbind(process, claimed_waiter(inquiry, token)->token);
    bind_earlier_wakes(inquiry, token);
    queues_bind(token, waiter_woken_by(inquiry, token));
    if (inquiry->scheduler->fits.count == 1) {
        count_wake(&process->woken_places, token->origin, token->goroutine->group->place);
        count_wake(&process->woken_places, token->origin, ANY_PLACE);
    }
    return token->goroutine;
}

/* With rough time, a goroutine that still seems to be running may have stopped already. */
static bool has_running_twin(const struct inquiry *inquiry, const struct goroutine *goroutine)
{
    uint32_t name = scheduler_track(inquiry->scheduler, goroutine->stack.track)->name;
    VECTOR_EACH (thread, &inquiry->process->threads) {
        const struct goroutine *other = (*thread)->goroutine;
        if (other && other->state == GOROUTINE_RUNNING &&
            scheduler_track(inquiry->scheduler, other->stack.track)->name == name)
            return true;
    }
    return false;
}

static bool is_only_fit(const struct inquiry *inquiry, const struct goroutine *goroutine)
{
    const struct scheduler *scheduler = inquiry->scheduler;
    const struct group *group = goroutine->group;
    return scheduler->fits.count == 1 && group->waiting.count + group->claimed.count == 1 &&
           goroutine->guesses_before == group->guesses && !goroutine->doubt &&
           !(inquiry->process->has_rough_time && has_running_twin(inquiry, goroutine));
}

/* A first start is only sure to belong to its creation if no twin was created beside it. */
static bool start_alone(struct go_process *process, uint64_t entry)
{
    uint64_t waiting = map_get(&process->unstarted, entry, 0),
             before = map_get(&process->started, entry, 0);
    map_set(&process->unstarted, entry, 0, waiting - (waiting > 0));
    map_set(&process->started, entry, 0, waiting > 1 ? before + 1 : 0);
    return waiting == 1 && !before;
}

/* Two that a guess has swapped are swapped back when a slice returns to where their stacks part.
 * That link is as wrong as the guess, although only one goroutine fits. */
static void update_doubt(struct goroutine *goroutine, const struct evidence *evidence)
{
    const struct group *group = goroutine->group;
    if (group && goroutine->guesses_before != group->guesses)
        goroutine->doubt = GREATER(goroutine->doubt, group->doubt);
    if (goroutine->doubt && goroutine->stack.frames.count < goroutine->doubt + evidence->count) {
        goroutine->doubt = 0;
        hindsight_forget_guesses(goroutine);
    }
}

/* One that a gap took out of sight, and whose stack the evidence returns into; or else a new one.
 */
static struct goroutine *unseen_goroutine(const struct inquiry *inquiry,
                                          const struct evidence *evidence)
{
    struct link *link = inquiry->is_new ? NULL : inquiry->process->unseen.first;
    for (size_t i = 0; link && i < MAX_SEARCHED; i++, link = link->next)
        if (evidence_reaches(inquiry->scheduler, evidence, &group_member(link)->stack))
            return group_member(link);
    struct goroutine *goroutine = goroutine_discover(inquiry->process);
    goroutine->is_new = inquiry->is_new;
    return goroutine;
}

/* A fitting goroutine that no token stands for: its wake was not seen. */
static struct goroutine *unclaimed_goroutine(const struct inquiry *inquiry)
{
    struct goroutine *best = NULL;
    VECTOR_EACH (fit, &inquiry->scheduler->fits) {
        struct goroutine *member = group_first(*fit);
        if (!best || member->stopped_at < best->stopped_at)
            best = member;
    }
    return best;
}

/* Where the thread's own history says who is next. */
static struct goroutine *known_goroutine(const struct inquiry *inquiry)
{
    const struct go_thread *thread = inquiry->thread;
    struct goroutine *previous = scheduler_goroutine(inquiry->scheduler, thread->previous);
    if (thread->choice == CHOICE_COROUTINE && !inquiry->is_new) {
        struct goroutine *partner = scheduler_goroutine(inquiry->scheduler, thread->partner);
        return partner && partner->group && is_fit(inquiry, partner->group) ? partner : NULL;
    }
    return thread->choice >= CHOICE_LOCKED && previous && previous->group ? previous : NULL;
}

static void resume_known(const struct inquiry *inquiry, struct goroutine *goroutine,
                         struct resumption *resumption)
{
    struct token *token = goroutine->token;
    if (inquiry->thread->choice == CHOICE_LOCKED && !token) {
        inquiry->scheduler->fits.count = 0;
        vector_push(&inquiry->scheduler->fits, goroutine->group);
        token = any_token(inquiry);
        token = token && token->is_wake ? token : NULL;
        if (token) {
            queues_unbind(inquiry->process, token);
            queues_bind(token, goroutine);
        }
    } else if (token && token->is_wake && inquiry->thread->choice != CHOICE_LOCKED) {
        queues_unbind(inquiry->process, token);
        token = NULL;
    }
    *resumption = (struct resumption){
        .goroutine = goroutine, .token = token, .waker_certainty = CERTAINTY_GUESSED};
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

/* The thread had its goroutine before the recording began, so no other can have run that since. */
static bool was_chosen_unseen(const struct go_thread *thread)
{
    return !thread->process->is_complete && !thread->has_switched &&
           thread->choice == CHOICE_UNKNOWN;
}

bool identity_infer(struct go_thread *thread, const struct flow_event *landing,
                    struct resumption *resumption)
{
    struct go_process *process = thread->process;
    struct inquiry inquiry = {thread, process, process->scheduler, landing,
                              landing->flags & FLOW_TO_ENTRY};
    struct evidence evidence = {0};
    enum fit fit = FIT_NONE;
    bool is_stranger = false;
    inquiry.scheduler->fits.count = 0;
    if (!inquiry.is_new) {
        evidence = evidence_gather(thread, landing);
        fit = groups_find_fits(process, &evidence);
        is_stranger = was_chosen_unseen(thread) || !hindsight_apply(thread, landing);
    }
    if (is_stranger)
        fit = FIT_NONE;
    bool is_last_chance = order_is_last_chance(thread);
    if (is_last_chance && !inquiry.is_new && !is_stranger)
        hindsight_learn(thread, &evidence, fit);
    /* With no goroutine unseen, a misfit is one whose slices are out of order, or else one that was
     * mistaken for its twin before. */
    bool is_misfit = fit == FIT_NONE && is_last_chance && process->is_complete && !inquiry.is_new;
    if (is_misfit && !groups_find_junctions(process, &evidence) && awaits_stop(&inquiry, &evidence))
        return false;
    if (fit == FIT_NONE && !is_misfit)
        inquiry.scheduler->fits.count = 0;

    struct goroutine *goroutine = known_goroutine(&inquiry);
    if (goroutine) {
        bool is_switch = thread->choice == CHOICE_COROUTINE;
        if (thread->choice == CHOICE_LOCKED && !is_last_chance && !goroutine->token &&
            !expected_token(&inquiry)) {
            order_await_cause(thread, true);
            return false;
        }
        bool is_sure = !is_switch || (process->is_complete && is_only_fit(&inquiry, goroutine));
        if (!is_sure)
            groups_note_guess(inquiry.scheduler);
        resume_known(&inquiry, goroutine, resumption);
        resumption->certainty = is_sure ? CERTAINTY_CERTAIN : CERTAINTY_GUESSED;
        return true;
    }

    bool is_switch = thread->choice == CHOICE_COROUTINE && !inquiry.is_new;
    struct token *token = is_switch ? NULL : expected_token(&inquiry);
    bool was_expected = token && token->in_queue.list == &thread->held;
    if (!token && !is_last_chance && !(is_switch && fit != FIT_NONE)) {
        order_await_cause(thread, fit != FIT_NONE);
        return false;
    }
    if (!token && !is_switch)
        token = any_token(&inquiry);
    goroutine = token ? goroutine_of(&inquiry, token) : unclaimed_goroutine(&inquiry);
    if (goroutine && !token && goroutine->token && goroutine->token->is_wake)
        queues_unbind(process, goroutine->token);
    bool is_sure = goroutine && (inquiry.is_new ? start_alone(process, goroutine->entry)
                                                : process->is_complete && fit == FIT_FULLY &&
                                                      is_only_fit(&inquiry, goroutine));
    if (!is_sure)
        groups_note_guess(inquiry.scheduler);
    if (goroutine) {
        hindsight_note_guess(thread, landing, goroutine);
        update_doubt(goroutine, &evidence);
    }
    *resumption = (struct resumption){
        .goroutine = goroutine ? goroutine : unseen_goroutine(&inquiry, &evidence),
        .token = goroutine ? goroutine->token : NULL,
        .certainty = is_sure ? CERTAINTY_CERTAIN : CERTAINTY_GUESSED,
        .waker_certainty = is_sure && (was_expected || process->tokens.count == 1)
                               ? CERTAINTY_CERTAIN
                               : CERTAINTY_GUESSED,
        .is_stale = !goroutine,
        .is_misfit = is_misfit && goroutine,
    };
    return true;
}
