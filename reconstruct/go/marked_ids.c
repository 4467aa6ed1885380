#include "reconstruct/go/marked_ids.h"

#include "base/memory.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/inference/groups.h"
#include "reconstruct/go/inference/queues.h"
#include "reconstruct/go/order.h"

/* A search stops here, so that time stays linear in the number of goroutines. */
enum {
    MAX_SEARCHED = 256
};

/* Otherwise the event is for a later stop of that goroutine. */
static bool is_due(const struct goroutine *goroutine, uint8_t stop_count)
{
    return !goroutine->process->counts_stops || !goroutine->has_stop_count ||
           goroutine->process->has_unmarked_code || goroutine->stop_count == stop_count;
}

void marked_ids_count_stop(struct go_thread *thread)
{
    struct scheduler *scheduler = thread->process->scheduler;
    /* The model stops a goroutine a little before the runtime counts it. */
    struct goroutine *goroutine =
        thread->goroutine ? thread->goroutine : scheduler_goroutine(scheduler, thread->previous);
    if (goroutine && (!goroutine->thread || goroutine->thread == thread))
        goroutine->stop_count++;
    thread->process->counts_stops = true;
    threads_retry(scheduler->threads);
}

static enum model_verdict hear_wake(struct go_thread *thread, uint64_t id, uint8_t stop_count)
{
    struct go_process *process = thread->process;
    struct ledger *ledger = process->scheduler->ledger;
    struct goroutine *goroutine = map_get_pointer(&process->by_id, id, 0);
    uint64_t address = thread->spelled.entry.from + thread->spelled.entry.size;
    bool is_ready =
        goroutine && goroutine->state == GOROUTINE_WAITING && is_due(goroutine, stop_count);
    if (!is_ready && !order_is_last_chance(thread))
        return order_await_cause(thread);
    if (!is_ready && goroutine && order_awaits_known_cause(thread))
        return MODEL_WAIT;
    struct goroutine *actor = go_thread_actor(thread);
    if (goroutine)
        goroutine_lose_at_first_gap(goroutine);
    if (goroutine &&
        (goroutine->state == GOROUTINE_WAITING || goroutine->state == GOROUTINE_UNSEEN)) {
        goroutine->stop_count = stop_count;
        goroutine->is_stale |= goroutine->state == GOROUTINE_UNSEEN;
        ledger->now = thread->flow->now = GREATER(ledger->now, goroutine->since);
        goroutine_change(goroutine, GOROUTINE_RUNNABLE,
                         (struct timeline_event){.kind = TIMELINE_GO_WAKE,
                                                 .other = actor ? actor->stack.track : 0,
                                                 .stack = goroutine_acting_stack(thread, address)});
        /* Unmarked code may be the one to run it. */
        if (goroutine->token)
            queues_unbind(process, goroutine->token);
        queues_offer(thread, goroutine);
    } else if (!goroutine && process_is_partly_marked(process)) {
        queues_offer_wake(thread, address)->id = id;
    } else if (!goroutine && !map_get(&process->early_wakes, id, 0)) {
        struct token *token = queues_offer_wake(thread, address);
        token->id = id;
        list_remove(&token->in_queue);
        list_remove(&token->in_unbound);
        map_set_pointer(&process->early_wakes, id, 0, token);
    }
    return MODEL_DONE;
}

static void hear_creation(struct go_thread *thread, uint64_t id)
{
    struct goroutine *created =
        scheduler_goroutine(thread->process->scheduler, thread->creation.track);
    if (created && created->is_new) {
        goroutine_identify(created, id, CERTAINTY_EXACT);
        thread->creation.track = 0;
    } else {
        thread->creation.id = id;
    }
}

enum model_verdict marked_ids_hear(struct go_thread *thread, const struct marking_speller *word)
{
    if (word->event == MARKING_WAKE) {
        if (hear_wake(thread, word->id, word->stop_count) == MODEL_WAIT)
            return MODEL_WAIT;
    } else if (word->event == MARKING_CREATE) {
        hear_creation(thread, word->id);
    } else {
        thread->spelled.id = word->id;
        thread->spelled.stop_count = word->stop_count;
        thread->spelled.is_ready = true;
    }
    threads_retry(thread->process->scheduler->threads);
    return MODEL_DONE;
}

/* The oldest stopped goroutine that has not spelled an id yet and could be this one, or NULL.
 * `rivals` gets how many more could be. */
static struct goroutine *nameless_goroutine(struct go_thread *thread,
                                            const struct flow_event *landing,
                                            const struct evidence *evidence, size_t *rivals)
{
    struct go_process *process = thread->process;
    struct goroutine *found = NULL;
    size_t count = process->nameless.count;
    for (size_t i = count; i-- > 0 && count - i < MAX_SEARCHED;) {
        uint32_t track = process->nameless.items[i];
        struct goroutine *goroutine = scheduler_goroutine(process->scheduler, track);
        if (!goroutine || goroutine->thread || scheduler_track(process->scheduler, track)->id)
            continue;
        if (landing->flags & FLOW_TO_ENTRY
                ? goroutine_may_start_at(goroutine, landing->to)
                : evidence_compare(evidence, &goroutine->stack).fit != FIT_NONE) {
            *rivals += found != NULL;
            found = goroutine;
        }
    }
    return found;
}

/* The wake that unmarked code made, or that named an id which no goroutine had yet; or NULL. */
static struct token *unbound_wake(const struct goroutine *goroutine, uint64_t id)
{
    struct token *likeliest = NULL;
    struct link *link = goroutine->process->unbound_tokens.first;
    for (size_t i = 0; link && goroutine->group && i < MAX_SEARCHED; i++, link = link->next) {
        struct token *token = LIST_OWNER(link, struct token, in_unbound);
        if (token->id == id)
            return token;
        if (!likeliest && !token->id && token->position &&
            token->reason.kinds & goroutine->group->kind)
            likeliest = token;
    }
    return likeliest;
}

static struct token *token_of(struct go_process *process, const struct goroutine *goroutine,
                              uint64_t id)
{
    struct token *token = map_get_pointer(&process->early_wakes, id, 0);
    if (token || !goroutine)
        return token;
    return goroutine->token ? goroutine->token : unbound_wake(goroutine, id);
}

bool marked_ids_look_up(struct go_thread *thread, const struct flow_event *landing,
                        struct resumption *resumption)
{
    struct go_process *process = thread->process;
    uint64_t id = thread->spelled.id;
    struct goroutine *goroutine = map_get_pointer(&process->by_id, id, 0);
    struct token *token = token_of(process, goroutine, id);
    bool needs_no_wake = thread->queues.choice == CHOICE_COROUTINE || token;
    bool is_ready = goroutine ? goroutine->state == GOROUTINE_RUNNABLE ||
                                    (needs_no_wake && goroutine->state == GOROUTINE_WAITING)
                              : token != NULL;
    if (goroutine && !is_due(goroutine, thread->spelled.stop_count))
        is_ready = false;
    bool is_new = landing->flags & FLOW_TO_ENTRY;
    struct evidence evidence = {0};
    if (!is_new && (!goroutine || !process->is_complete || process->has_rough_time ||
                    process->has_unmarked_code))
        evidence = evidence_gather(thread, landing);
    /* If the stack does not fit, another thread may have to run it first. */
    bool fits =
        !goroutine || (is_new ? goroutine->is_new
                              : evidence_compare(&evidence, &goroutine->stack).fit != FIT_NONE);
    if ((!is_ready || !fits) && !order_is_last_chance(thread)) {
        order_await_cause(thread);
        return false;
    }
    if (!is_ready && goroutine && order_awaits_known_cause(thread))
        return false;

    size_t rivals = 0;
    if (!goroutine) {
        goroutine = nameless_goroutine(thread, landing, &evidence, &rivals);
        /* After a hole, it is as likely to be one that was never seen. */
        if (rivals && !is_new && !process->is_complete)
            goroutine = NULL, rivals = 0;
        bool is_guess = goroutine && (rivals || (!is_new && !process->is_complete));
        if (!goroutine)
            goroutine = goroutine_discover(process);
        goroutine->is_new = is_new;
        goroutine_identify(goroutine, id, is_guess ? CERTAINTY_GUESSED : CERTAINTY_EXACT);
        token = token_of(process, goroutine, id);
    } else if (goroutine->thread) {
        goroutine_lose(goroutine);
    } else if (!fits) {
        goroutine_lose_at_first_gap(goroutine);
    }
    /* With no gap, a stack that does not fit means that two slices are in the wrong order, so its
     * outer frames are still right. */
    *resumption = (struct resumption){
        .goroutine = goroutine,
        .token = token,
        .certainty = rivals ? CERTAINTY_GUESSED : CERTAINTY_EXACT,
        .waker_certainty = token && token->id == id ? CERTAINTY_EXACT : CERTAINTY_GUESSED,
        .is_stale = !process->is_complete &&
                    (goroutine->state == GOROUTINE_UNSEEN || goroutine->is_stale || !fits),
        .is_misfit = process->is_complete && !fits,
        .evidence = evidence,
    };
    return true;
}
