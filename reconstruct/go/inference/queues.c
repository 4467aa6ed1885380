#include "reconstruct/go/inference/queues.h"

#include "base/memory.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/inference/groups.h"

static void move_all(struct list *from, struct list *to)
{
    while (from->first)
        list_append(to, from->first);
}

static struct token *add_token(struct go_thread *thread, struct token *token)
{
    struct go_process *process = thread->process;
    move_all(&thread->pending, &process->loose);
    move_all(&thread->displaced, &process->loose);
    list_append(&process->tokens, &token->in_process);
    list_append(&thread->pending, &token->in_queue);
    return token;
}

void queues_offer(struct go_thread *thread, struct goroutine *goroutine)
{
    if (thread->process->has_unmarked_code)
        queues_bind(add_token(thread, xcalloc(1, sizeof(struct token))), goroutine);
}

static struct token *new_wake(struct go_thread *thread, struct wake_reason reason, uint32_t origin)
{
    struct token *token = xcalloc(1, sizeof *token);
    token->is_wake = true;
    token->reason = reason;
    token->origin = origin;
    token->picked_at = ++thread->process->steps;
    list_append(&thread->process->unbound_tokens, &token->in_unbound);
    return token;
}

static void forget_pick(struct go_thread *thread)
{
    if (thread->picked.first)
        queues_drop(thread->process, queued_token(thread->picked.first));
}

void queues_pick_waiter(struct go_thread *thread, enum role role, uint64_t address)
{
    struct ledger *ledger = thread->process->scheduler->ledger;
    forget_pick(thread);
    struct token *token = new_wake(thread, reason_of_wake_by(thread, role, address),
                                   call_stack_intern(ledger, thread->flow->stack, address));
    list_append(&thread->picked, &token->in_queue);
}

struct token *queues_offer_wake(struct go_thread *thread, uint64_t address)
{
    struct ledger *ledger = thread->process->scheduler->ledger;
    const struct goroutine *actor = go_thread_actor(thread);
    uint32_t stack = actor ? goroutine_acting_stack(thread, address)
                           : call_stack_intern(ledger, thread->flow->stack, address);
    struct token *token = queued_token(thread->picked.first);
    token =
        add_token(thread, token ? token : new_wake(thread, reason_of_wake(thread, address), stack));
    token->position = timeline_log_reserve(ledger->log);
    token->wake = (struct timeline_event){.time = ledger->now,
                                          .thread = ledger->thread,
                                          .other = actor ? actor->stack.track : 0,
                                          .stack = stack};
    return token;
}

void queues_bind(struct token *token, struct goroutine *goroutine)
{
    token->goroutine = goroutine;
    goroutine->token = token;
    list_remove(&token->in_unbound);
    if (goroutine->group)
        list_append(&goroutine->group->claimed, &goroutine->in_group);
}

void queues_unbind(struct go_process *process, struct token *token)
{
    struct goroutine *goroutine = token->goroutine;
    if (!goroutine)
        return;
    token->goroutine = NULL;
    goroutine->token = NULL;
    list_prepend(&process->unbound_tokens, &token->in_unbound);
    if (goroutine->group)
        (token->reason.is_newest_first ? list_append : list_prepend)(&goroutine->group->waiting,
                                                                     &goroutine->in_group);
}

void queues_drop(struct go_process *process, struct token *token)
{
    queues_unbind(process, token);
    /* After a gap, an inferred resume can take a wake that was waiting for its id. */
    if (token->id && map_get_pointer(&process->early_wakes, token->id, 0) == token)
        map_set(&process->early_wakes, token->id, 0, 0);
    list_remove(&token->in_process);
    list_remove(&token->in_unbound);
    list_remove(&token->in_queue);
    free(token);
}

/* Undoes a take that failed, or that the evidence overruled. */
static void put_back(struct go_thread *thread)
{
    if (thread->held.first)
        list_prepend(thread->held_from, thread->held.first);
}

static void take(struct go_thread *thread, struct list *from, enum choice choice)
{
    /* A compare-and-swap on runnext that fails has lost to a thief. */
    if (thread->held_from == &thread->queue.next)
        thread->held_from = &thread->process->loose;
    put_back(thread);
    thread->choice = choice;
    thread->held_from = from;
    if (from && from->first)
        list_append(&thread->held, from->first);
}

void queues_take_loot(struct go_thread *thief, struct token *token)
{
    struct list *from = token->in_queue.list;
    while (thief->choice == CHOICE_STOLEN_RING && from->first != &token->in_queue)
        list_append(&thief->queue.ring, from->first);
    list_append(&thief->held, &token->in_queue);
    thief->held_from = &thief->process->loose;
}

static void steal(struct go_thread *thread, enum choice choice)
{
    take(thread, NULL, choice);
    thread->stolen = GREATER(thread->copied, 1);
    thread->copied = 0;
}

void queues_pass_site(struct go_thread *thread, enum site site, uint64_t address)
{
    struct go_process *process = thread->process;
    struct run_queue *queue = &thread->queue;
    switch (site) {
    case SITE_PUT_NEXT:
        if (thread->pending.count) {
            move_all(&queue->next, &thread->displaced);
            move_all(&thread->pending, &queue->next);
        }
        break;
    case SITE_PUT_RING:
        move_all(thread->pending.count ? &thread->pending : &thread->displaced, &queue->ring);
        break;
    case SITE_PUT_GLOBAL:
        move_all(&thread->pending, &process->global_queue);
        break;
    case SITE_GET_NEXT:
        take(thread, &queue->next, CHOICE_LOCAL);
        break;
    case SITE_GET_RING:
        move_all(&queue->next, &process->loose);
        take(thread, &queue->ring, CHOICE_LOCAL);
        break;
    case SITE_GET_GLOBAL:
        /* It runs the first of a batch, and queues the rest. */
        if (thread->choice != CHOICE_GLOBAL)
            take(thread, &process->global_queue, CHOICE_GLOBAL);
        else if (process->global_queue.first)
            list_append(&queue->ring, process->global_queue.first);
        break;
    case SITE_STEAL_COPY:
        thread->copied++;
        break;
    case SITE_STEAL_NEXT:
    case SITE_STEAL_RING:
        steal(thread, site == SITE_STEAL_NEXT ? CHOICE_STOLEN_NEXT : CHOICE_STOLEN_RING);
        break;
    case SITE_WAKE_TO_RUN:
        /* The pool of GC workers is a stack. */
        queues_offer_wake(thread, address)->reason.is_newest_first = true;
        take(thread, &thread->pending, CHOICE_DIRECT);
        thread->held_from = &process->loose;
        break;
    case SITE_WAKE_TO_BATCH:
        queues_offer_wake(thread, address);
        move_all(&thread->pending, thread->proc ? &thread->batch : &thread->outbound);
        break;
    case SITE_BATCH_TO_GLOBAL:
        if (thread->batch.first)
            list_append(&thread->outbound, thread->batch.first);
        break;
    case SITE_PUT_BATCH:
        move_all(&thread->outbound, &process->global_queue);
        break;
    case SITE_GET_ASSIST:
        queues_pick_waiter(thread, ROLE_RELEASE_ASSISTS, address);
        break;
    case SITE_PUT_ASSIST:
        forget_pick(thread);
        break;
    default:
        break;
    }
}

void queues_overflow(struct go_thread *thread)
{
    struct list *global = &thread->process->global_queue;
    for (size_t i = 0; i < RING_SIZE / 2 && thread->queue.ring.first; i++)
        list_append(global, thread->queue.ring.first);
    move_all(thread->pending.count ? &thread->pending : &thread->displaced, global);
}

void queues_keep_batch(struct go_thread *thread)
{
    move_all(&thread->batch, &thread->queue.ring);
}

void queues_run_dry(struct go_thread *thread)
{
    struct list *loose = &thread->process->loose;
    move_all(&thread->queue.ring, loose);
    move_all(&thread->queue.next, loose);
}

void queues_begin_search(struct go_thread *thread)
{
    struct list *loose = &thread->process->loose;
    forget_pick(thread);
    move_all(&thread->pending, loose);
    move_all(&thread->displaced, loose);
    move_all(&thread->held, loose);
    move_all(&thread->outbound, &thread->process->global_queue);
    move_all(&thread->batch, &thread->process->global_queue);
    thread->held_from = NULL;
    thread->choice = CHOICE_UNKNOWN;
    thread->copied = 0;
}

void queues_consume(struct go_thread *thread, struct token *token)
{
    if (!token || token->in_queue.list != &thread->held)
        put_back(thread);
    if (token)
        queues_drop(thread->process, token);
    thread->choice = CHOICE_UNKNOWN;
    thread->held_from = NULL;
    thread->copied = 0;
}
