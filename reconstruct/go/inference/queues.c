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
    move_all(&thread->queues.pending, &process->loose);
    move_all(&thread->queues.displaced, &process->loose);
    list_append(&process->tokens, &token->in_process);
    list_append(&thread->queues.pending, &token->in_queue);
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
    if (thread->queues.picked.first)
        queues_drop(thread->process, queued_token(thread->queues.picked.first));
}

void queues_pick_waiter(struct go_thread *thread, enum role role, uint64_t address)
{
    struct ledger *ledger = thread->process->scheduler->ledger;
    forget_pick(thread);
    struct token *token = new_wake(thread, reason_of_wake_by(thread, role, address),
                                   call_stack_intern(ledger, thread->flow->stack, address));
    list_append(&thread->queues.picked, &token->in_queue);
}

struct token *queues_offer_wake(struct go_thread *thread, uint64_t address)
{
    struct ledger *ledger = thread->process->scheduler->ledger;
    const struct goroutine *actor = go_thread_actor(thread);
    uint32_t stack = actor ? goroutine_acting_stack(thread, address)
                           : call_stack_intern(ledger, thread->flow->stack, address);
    struct token *token = queued_token(thread->queues.picked.first);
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
    if (thread->queues.held.first)
        list_prepend(thread->queues.held_from, thread->queues.held.first);
}

static void take(struct go_thread *thread, struct list *from, enum choice choice)
{
    /* A compare-and-swap on runnext that fails has lost to a thief. */
    if (thread->queues.held_from == &thread->queues.local.next)
        thread->queues.held_from = &thread->process->loose;
    put_back(thread);
    thread->queues.choice = choice;
    thread->queues.held_from = from;
    if (from && from->first)
        list_append(&thread->queues.held, from->first);
}

void queues_take_loot(struct go_thread *thief, struct token *token)
{
    struct list *from = token->in_queue.list;
    while (thief->queues.choice == CHOICE_STOLEN_RING && from->first != &token->in_queue)
        list_append(&thief->queues.local.ring, from->first);
    list_append(&thief->queues.held, &token->in_queue);
    thief->queues.held_from = &thief->process->loose;
}

static void steal(struct go_thread *thread, enum choice choice)
{
    take(thread, NULL, choice);
    thread->queues.stolen = GREATER(thread->queues.copied, 1);
    thread->queues.copied = 0;
}

void queues_pass_site(struct go_thread *thread, enum site site, uint64_t address)
{
    struct go_process *process = thread->process;
    struct run_queue *queue = &thread->queues.local;
    switch (site) {
    case SITE_PUT_NEXT:
        if (thread->queues.pending.count) {
            move_all(&queue->next, &thread->queues.displaced);
            move_all(&thread->queues.pending, &queue->next);
        }
        break;
    case SITE_PUT_RING:
        move_all(thread->queues.pending.count ? &thread->queues.pending : &thread->queues.displaced,
                 &queue->ring);
        break;
    case SITE_PUT_GLOBAL:
        move_all(&thread->queues.pending, &process->global_queue);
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
        if (thread->queues.choice != CHOICE_GLOBAL)
            take(thread, &process->global_queue, CHOICE_GLOBAL);
        else if (process->global_queue.first)
            list_append(&queue->ring, process->global_queue.first);
        break;
    case SITE_STEAL_COPY:
        thread->queues.copied++;
        break;
    case SITE_STEAL_NEXT:
    case SITE_STEAL_RING:
        steal(thread, site == SITE_STEAL_NEXT ? CHOICE_STOLEN_NEXT : CHOICE_STOLEN_RING);
        break;
    case SITE_WAKE_TO_RUN:
        /* The pool of GC workers is a stack. */
        queues_offer_wake(thread, address)->reason.is_newest_first = true;
        take(thread, &thread->queues.pending, CHOICE_DIRECT);
        thread->queues.held_from = &process->loose;
        break;
    case SITE_WAKE_TO_BATCH:
        queues_offer_wake(thread, address);
        move_all(&thread->queues.pending,
                 thread->proc.number ? &thread->queues.batch : &thread->queues.outbound);
        break;
    case SITE_BATCH_TO_GLOBAL:
        if (thread->queues.batch.first)
            list_append(&thread->queues.outbound, thread->queues.batch.first);
        break;
    case SITE_PUT_BATCH:
        move_all(&thread->queues.outbound, &process->global_queue);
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
    for (size_t i = 0; i < RING_SIZE / 2 && thread->queues.local.ring.first; i++)
        list_append(global, thread->queues.local.ring.first);
    move_all(thread->queues.pending.count ? &thread->queues.pending : &thread->queues.displaced,
             global);
}

void queues_keep_batch(struct go_thread *thread)
{
    move_all(&thread->queues.batch, &thread->queues.local.ring);
}

void queues_run_dry(struct go_thread *thread)
{
    struct list *loose = &thread->process->loose;
    move_all(&thread->queues.local.ring, loose);
    move_all(&thread->queues.local.next, loose);
}

void queues_begin_search(struct go_thread *thread)
{
    struct list *loose = &thread->process->loose;
    forget_pick(thread);
    move_all(&thread->queues.pending, loose);
    move_all(&thread->queues.displaced, loose);
    move_all(&thread->queues.held, loose);
    move_all(&thread->queues.outbound, &thread->process->global_queue);
    move_all(&thread->queues.batch, &thread->process->global_queue);
    thread->queues.held_from = NULL;
    thread->queues.choice = CHOICE_UNKNOWN;
    thread->queues.copied = 0;
}

void queues_consume(struct go_thread *thread, struct token *token)
{
    if (!token || token->in_queue.list != &thread->queues.held)
        put_back(thread);
    if (token)
        queues_drop(thread->process, token);
    thread->queues.choice = CHOICE_UNKNOWN;
    thread->queues.held_from = NULL;
    thread->queues.copied = 0;
}
