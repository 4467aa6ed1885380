#include "reconstruct/go/inference/candidates.h"

#include "base/memory.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/inference/groups.h"
#include "reconstruct/go/inference/thefts.h"
#include "reconstruct/go/lookahead.h"
#include "reconstruct/go/order.h"

bool candidates_include(const struct inquiry *inquiry, const struct group *group)
{
    VECTOR_EACH (fit, &inquiry->scheduler->fits)
        if (*fit == group)
            return true;
    return false;
}

/* The goroutine that has waited longest, among those that were already waiting at the wake. */
static struct goroutine *first_in_line(const struct group *group, const struct token *token)
{
    struct link *first = token->reason.is_newest_first ? group->waiting.last : group->waiting.first;
    struct link *link = first;
    for (size_t i = 0; link && i < MAX_CANDIDATES; i++) {
        if (group_member(link)->stopped_at < token->picked_at)
            return group_member(link);
        link = token->reason.is_newest_first ? link->previous : link->next;
    }
    return group_member(group->waiting.first);
}

/* Of the waiters in `groups`, the one that this wake is likeliest for, or NULL. */
static struct goroutine *likeliest_waiter(const struct token *token,
                                          const struct group_list *groups)
{
    struct goroutine *best = NULL;
    VECTOR_EACH (fit, groups) {
        struct goroutine *waiter =
            token->reason.kinds & (*fit)->kind ? first_in_line(*fit, token) : NULL;
        if (!waiter)
            continue;
        bool is_newer = best && waiter->stopped_at > best->stopped_at;
        bool were_both_there =
            best && GREATER(waiter->stopped_at, best->stopped_at) < token->picked_at;
        if (!best || is_newer == (token->reason.is_newest_first && were_both_there))
            best = waiter;
    }
    return best;
}

static struct goroutine *waiter_woken_by(const struct inquiry *inquiry, const struct token *token)
{
    return likeliest_waiter(token, &inquiry->scheduler->fits);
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
        return inquiry->doubts_entries ? goroutine->is_new
                                       : goroutine_may_start_at(goroutine, inquiry->landing->to);
    return goroutine->group && candidates_include(inquiry, goroutine->group);
}

static struct token *first_fitting(const struct inquiry *inquiry, const struct list *queue)
{
    struct link *link = queue->first;
    for (size_t i = 0; link && i < MAX_CANDIDATES; i++, link = link->next)
        if (token_fits(inquiry, queued_token(link)))
            return queued_token(link);
    return NULL;
}

static bool loot_fits(const void *inquiry, const struct token *token)
{
    return !inquiry || token_fits(inquiry, token);
}

void candidates_find_loot(struct go_thread *thief)
{
    struct go_process *process = thief->process;
    struct scheduler *scheduler = process->scheduler;
    size_t victims = thefts_count_victims(thief);
    if (!victims || !go_lookahead_shows_success(scheduler, go_thread_look_ahead(thief)))
        return;
    struct evidence evidence;
    struct inquiry inquiry = {thief,     process,
                              scheduler, victims > 1 ? evidence_foresee(thief, &evidence) : NULL,
                              false,     false};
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
    /* The robbed thread may have found its queue short before the thief ran the stolen goroutine.
     * With rough time, the wake of that goroutine may not have been seen yet. */
    struct token *loose = first_fitting(inquiry, &inquiry->process->loose);
    bool is_wary = inquiry->process->has_rough_time && !order_is_last_chance(inquiry->thread);
    struct token *loot = thefts_find_loot(inquiry->thread, (struct loot_filter){loot_fits, inquiry},
                                          !loose && !is_wary);
    return loot ? loot : loose;
}

static bool is_bound_to_fit(const struct inquiry *inquiry, const struct token *token)
{
    return token->goroutine && candidates_include(inquiry, token->goroutine->group);
}

struct token *candidates_expected_token(const struct inquiry *inquiry)
{
    struct go_thread *thread = inquiry->thread;
    struct token *held = queued_token(thread->queues.held.first);
    if (token_fits(inquiry, held))
        return held;
    if (thread->queues.choice == CHOICE_STOLEN_NEXT || thread->queues.choice == CHOICE_STOLEN_RING)
        return stolen_token(inquiry);
    if (thread->queues.choice == CHOICE_LOCKED)
        return first_fitting(inquiry, &inquiry->process->loose);
    return NULL;
}

struct token *candidates_any_token(const struct inquiry *inquiry)
{
    struct go_thread *thread = inquiry->thread;
    struct token *token =
        thread->queues.held_from ? first_fitting(inquiry, thread->queues.held_from) : NULL;
    if (!token)
        token = first_fitting(inquiry, &inquiry->process->loose);
    struct link *oldest = inquiry->process->tokens.first, *newest = inquiry->process->tokens.last;
    for (size_t i = 0; !token && oldest && i < MAX_CANDIDATES; i++, oldest = oldest->next)
        if (token_fits(inquiry, LIST_OWNER(oldest, struct token, in_process)))
            token = LIST_OWNER(oldest, struct token, in_process);
    for (size_t i = 0; !token && oldest && i < MAX_CANDIDATES; i++, newest = newest->previous)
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
    bool has_line = false;
    for (size_t i = 0; link && i < MAX_CANDIDATES && waiters > 1; i++) {
        struct token *earlier = LIST_OWNER(link, struct token, in_unbound);
        link = link->next;
        if (earlier->picked_at >= token->picked_at || earlier->origin != token->origin)
            continue;
        /* Those that do not fit this resume may still stand in the same line. */
        if (!has_line)
            groups_find_line(process, likeliest->place);
        has_line = true;
        struct goroutine *waiter = likeliest_waiter(earlier, &inquiry->scheduler->line);
        if (waiter && waiter->stopped_at < earlier->picked_at) {
            waiters -= candidates_include(inquiry, waiter->group);
            queues_bind(earlier, waiter);
        }
    }
}

struct goroutine *candidates_goroutine_of(const struct inquiry *inquiry, struct token *token)
{
    struct go_process *process = inquiry->process;
    if (!token->is_wake || is_bound_to_fit(inquiry, token))
        return token->goroutine;
    queues_unbind(process, token);
    if (!waiter_woken_by(inquiry, token))
        queues_unbind(process, claimed_waiter(inquiry, token)->token);
    bind_earlier_wakes(inquiry, token);
    queues_bind(token, waiter_woken_by(inquiry, token));
    return token->goroutine;
}

struct goroutine *candidates_oldest(const struct inquiry *inquiry)
{
    struct goroutine *best = NULL;
    VECTOR_EACH (fit, &inquiry->scheduler->fits) {
        struct goroutine *member = group_first(*fit);
        if (!best || member->stopped_at < best->stopped_at)
            best = member;
    }
    return best;
}
