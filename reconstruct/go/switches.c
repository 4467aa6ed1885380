#include "reconstruct/go/switches.h"

#include "base/memory.h"
#include "reconstruct/go/callers.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/inference/groups.h"
#include "reconstruct/go/inference/queues.h"
#include "reconstruct/go/labels.h"
#include "reconstruct/go/lookahead.h"
#include "reconstruct/go/marked_ids.h"
#include "reconstruct/go/order.h"
#include "reconstruct/go/process.h"
#include "reconstruct/go/procs.h"
#include "reconstruct/go/reasons.h"
#include "reconstruct/go/syscalls.h"

#define STACK_GROWTH "[stack growth]"

enum {
    MAX_MUTEX_DEPTH = 3,
    MAX_RECOVERY_CANDIDATES = 1024,
};

static struct ledger *ledger_of(const struct go_thread *thread)
{
    return thread->process->scheduler->ledger;
}

static void adopt(struct go_thread *thread, struct goroutine *goroutine)
{
    if (goroutine->thread != thread)
        goroutine_start(goroutine, thread, (struct timeline_event){.certainty = CERTAINTY_GUESSED});
    thread->flow->stack = &goroutine->stack;
    thread->is_lost = false;
}

struct goroutine *switches_need_goroutine(struct go_thread *thread, const struct flow_event *event)
{
    if (go_thread_actor(thread))
        return thread->goroutine;
    if (thread->goroutine)
        goroutine_lose(thread->goroutine);
    struct goroutine *goroutine = goroutine_discover(thread->process);
    adopt(thread, goroutine);
    unwind_apply(ledger_of(thread), &goroutine->stack,
                 &(struct flow_event){
                     .kind = FLOW_ON, .to = event->from, .to_function = event->from_function});
    return goroutine;
}

void switches_leave(struct go_thread *thread, const struct flow_event *event)
{
    unwind_apply(ledger_of(thread), &switches_need_goroutine(thread, event)->stack, event);
    thread->flow->stack = &thread->flow->own;
}

/* A mutex sends a waiter that has asked before to the front of the line. */
void switches_ask_semaphore(struct goroutine *goroutine)
{
    struct frame_list *frames = &goroutine->stack.frames;
    goroutine->is_urgent = false;
    for (size_t i = frames->count; i-- > 0 && frames->count - i <= MAX_MUTEX_DEPTH;)
        if (scheduler_role(goroutine->process->scheduler, frames->items[i].function) ==
            ROLE_MUTEX_LOOP) {
            goroutine->is_urgent = frames->items[i].flags & FRAME_HAS_WAITED;
            frames->items[i].flags |= FRAME_HAS_WAITED;
        }
}

void switches_begin_growth(struct go_thread *thread)
{
    struct ledger *ledger = ledger_of(thread);
    if (!thread->goroutine || go_thread_actor(thread) || thread->goroutine->stack.gap)
        return;
    call_stack_push(ledger, &thread->goroutine->stack,
                    functions_of_name(ledger->timeline->functions, STACK_GROWTH), 0,
                    FRAME_EXCEPTION);
}

/* Returns whether the goroutine's stack was growing. */
static bool end_growth(struct go_thread *thread)
{
    struct ledger *ledger = ledger_of(thread);
    struct call_stack *stack = &thread->goroutine->stack;
    const struct frame *top = call_stack_top(stack);
    bool was_growing =
        top && top->flags & FRAME_EXCEPTION &&
        strcmp(functions_get(ledger->timeline->functions, top->function)->name, STACK_GROWTH) == 0;
    if (was_growing)
        call_stack_pop(ledger, stack);
    return was_growing;
}

static void suspend(struct goroutine *goroutine, enum timeline_kind kind, struct reason reason,
                    uint8_t flags)
{
    struct ledger *ledger = goroutine->process->scheduler->ledger;
    struct go_thread *thread = goroutine->thread;
    struct call_stack *stack = &goroutine->stack;
    uint32_t interned = call_stack_intern(ledger, stack, 0);
    goroutine_name_from_stack(goroutine);
    goroutine_change(goroutine, kind == TIMELINE_GO_BLOCK ? GOROUTINE_WAITING : GOROUTINE_RUNNABLE,
                     (struct timeline_event){.kind = kind,
                                             .name = ledger_string(ledger, reason.text),
                                             .stack = interned,
                                             .flags = flags});
    goroutine_detach(goroutine);
    if (kind != TIMELINE_GO_BLOCK)
        queues_offer(thread, goroutine);
    groups_add(goroutine, interned, reason.kind, reason.kind == WAIT_MUTEX && goroutine->is_urgent);
    thread->previous_stop = goroutine->stopped_at;
}

void switches_stop(struct go_thread *thread, enum role role, enum role caller)
{
    struct goroutine *goroutine = thread->goroutine;
    if (!goroutine || go_thread_actor(thread))
        return;
    switch (role) {
    case ROLE_PARK:
        suspend(goroutine, TIMELINE_GO_BLOCK, reason_of_park(goroutine), 0);
        break;
    case ROLE_PREEMPT_PARK:
        suspend(goroutine, TIMELINE_GO_BLOCK, (struct reason){"preempted", WAIT_OTHER}, 0);
        break;
    case ROLE_GOSCHED:
    case ROLE_GOYIELD:
        suspend(goroutine, TIMELINE_GO_STOP,
                (struct reason){caller == ROLE_GOSCHED_CALLER ? "runtime.Gosched" : "preempted",
                                WAIT_NONE},
                0);
        break;
    case ROLE_SYSCALL_WITHOUT_PROC:
        if (goroutine->state == GOROUTINE_IN_SYSCALL) {
            procs_release(thread);
            suspend(goroutine, TIMELINE_GO_SYSCALL_END, (struct reason){"", WAIT_NONE},
                    TIMELINE_LOST_PROC);
        } else {
            suspend(goroutine, TIMELINE_GO_STOP, (struct reason){"", WAIT_NONE}, 0);
            procs_release(thread);
        }
        break;
    case ROLE_SWITCH_COROUTINE:
        suspend(goroutine, TIMELINE_GO_BLOCK, reason_of_coroutine, 0);
        break;
    default:
        goroutine_free(goroutine, true);
        break;
    }
    threads_retry(thread->process->scheduler->threads);
}

/* The scheduler's frames never return. The C code that started the thread stays. */
static void leave_own_stack(struct go_thread *thread)
{
    struct ledger *ledger = ledger_of(thread);
    struct call_stack *own = &thread->flow->own;
    if (own->gap)
        call_stack_begin_level(ledger, own);
    if (!thread->has_switched && !thread->floor)
        while (thread->floor < own->frames.count &&
               !(ledger_traits(ledger, own->frames.items[thread->floor].function) & TRAIT_GO))
            thread->floor++;
    thread->has_switched = true;
    call_stack_unwind(ledger, own, thread->floor);
}

/* A recovered panic lands in the function that deferred. If that is recursive, its later returns
 * say which call of it. */
static void recover(struct go_thread *thread, struct call_stack *stack,
                    const struct flow_event *landing)
{
    struct evidence evidence = evidence_gather(thread, NULL);
    size_t depth = 0, tried = 0;
    for (size_t i = stack->frames.count;
         stack->frames.items && i > call_stack_base(stack) && tried < MAX_RECOVERY_CANDIDATES;
         i--) {
        if (stack->frames.items[i - 1].function != landing->to_function)
            continue;
        bool fits = evidence_compare_at(&evidence, stack, i).fit != FIT_NONE;
        if (!tried++ || fits)
            depth = i;
        if (fits)
            break;
    }
    call_stack_unwind(ledger_of(thread), stack, depth ? depth : call_stack_base(stack));
    if (!depth)
        unwind_apply(ledger_of(thread), stack,
                     &(struct flow_event){
                         .kind = FLOW_ON, .to = landing->to, .to_function = landing->to_function});
}

static void return_to(struct go_thread *thread, const struct flow_event *landing, bool is_stale)
{
    struct ledger *ledger = ledger_of(thread);
    struct call_stack *stack = &thread->goroutine->stack;
    const struct frame *top = call_stack_top(stack);
    if (!is_stale && !stack->gap && top && top->resume == landing->to) {
        call_stack_pop(ledger, stack);
        return;
    }
    call_stack_begin_level(ledger, stack);
    call_stack_push(ledger, stack, landing->to_function, 0, FRAME_UNSEEN);
    stack->is_off = false;
}

/* Puts the frames that the slice will return through in place of those that it will not. Returns
 * false if they have no frame in common. */
static bool rebuild_top(struct go_thread *thread, const struct evidence *evidence)
{
    struct call_stack *stack = &thread->goroutine->stack;
    struct junction junction = evidence_find_junction(evidence, stack);
    if (!junction.depth || stack->gap)
        return false;
    call_stack_unwind(ledger_of(thread), stack, junction.depth);
    for (size_t i = evidence->count - junction.frames; i > 0; i--)
        call_stack_push(ledger_of(thread), stack, evidence->functions[i - 1],
                        evidence->addresses[i], FRAME_RESUMED);
    return true;
}

/* The goroutine never stopped: its stack grew, it recovered from a panic, or its park was called
 * off. */
static void carry_on(struct go_thread *thread, const struct flow_event *landing)
{
    struct ledger *ledger = ledger_of(thread);
    struct goroutine *goroutine = thread->goroutine;
    bool has_grown = end_growth(thread);
    leave_own_stack(thread);
    thread->flow->stack = &goroutine->stack;
    if (thread->is_recovering)
        recover(thread, &goroutine->stack, landing);
    else
        return_to(thread, landing, false);
    const char *what = thread->is_recovering ? "recover"
                       : has_grown           ? "stack growth"
                                             : "yield declined";
    ledger_log(ledger, (struct timeline_event){
                           .kind = TIMELINE_NOTE,
                           .track = goroutine->stack.track,
                           .name = ledger_string(ledger, what),
                           .stack = call_stack_intern(ledger, &goroutine->stack, landing->to)});
}

static void wake_for(struct go_thread *thread, const struct resumption *resumption)
{
    struct goroutine *goroutine = resumption->goroutine;
    struct token *token = resumption->token;
    bool is_asleep = goroutine->state == GOROUTINE_WAITING || goroutine->state == GOROUTINE_UNSEEN;
    if (is_asleep && token && token->is_wake) {
        token->wake.certainty = resumption->waker_certainty;
        if (!token->wake.other)
            token->wake.stack = 0;
        goroutine_wake_at(goroutine, token->position, token->wake);
    } else if (goroutine->state == GOROUTINE_WAITING && thread->queues.choice == CHOICE_COROUTINE) {
        goroutine_change(goroutine, GOROUTINE_RUNNABLE,
                         (struct timeline_event){.kind = TIMELINE_GO_WAKE,
                                                 .other = thread->previous,
                                                 .certainty = resumption->certainty});
    }
    if (thread->queues.choice == CHOICE_COROUTINE)
        goroutine->partner = thread->previous;
    queues_consume(thread, token);
}

static void resume(struct go_thread *thread, const struct flow_event *landing,
                   const struct resumption *resumption)
{
    struct ledger *ledger = ledger_of(thread);
    struct go_process *process = thread->process;
    struct goroutine *goroutine = resumption->goroutine;
    leave_own_stack(thread);
    wake_for(thread, resumption);
    if (resumption->is_stale)
        labels_set(goroutine, 0);
    bool is_new = goroutine->is_new && landing->flags & FLOW_TO_ENTRY;
    struct timeline_event start = {.certainty = resumption->certainty};
    goroutine_start(goroutine, thread, start);
    thread->flow->stack = &goroutine->stack;
    uint64_t position = goroutine->state_position;
    if (is_new)
        goroutine_begin_stack(goroutine, landing);
    else if (!resumption->is_misfit || !rebuild_top(thread, &resumption->evidence))
        return_to(thread, landing, resumption->is_stale);
    goroutine->is_new = false;
    timeline_log_set_stack(ledger->log, position,
                           call_stack_intern(ledger, &goroutine->stack, landing->to));
    process->links += !is_new;
    process->guessed_links += !is_new && resumption->certainty == CERTAINTY_GUESSED;
}

/* Whether gogo was called by the code that destroys a goroutine. */
static bool ends_thread(struct go_thread *thread)
{
    struct caller_walk walk = callers_walk(thread->process, &thread->flow->own, 0);
    const struct caller *caller = callers_next(&walk) ? callers_next(&walk) : NULL;
    return caller && (caller->role == ROLE_EXIT || caller->role == ROLE_DESTROY);
}

enum model_verdict switches_land(struct go_thread *thread, const struct flow_event *event)
{
    struct go_process *process = thread->process;
    struct goroutine *goroutine = thread->goroutine;
    if (thread->spelled.is_ready && goroutine) {
        uint64_t id = scheduler_track(process->scheduler, goroutine->stack.track)->id;
        if (!id && !map_get(&process->by_id, thread->spelled.id, 0) && thread->spelled.id)
            goroutine_identify(goroutine, thread->spelled.id, CERTAINTY_EXACT);
        else if (id != thread->spelled.id)
            goroutine_lose(goroutine);
    }
    if (go_thread_actor(thread))
        goroutine_lose(thread->goroutine);

    struct resumption resumption;
    if (thread->goroutine) {
        carry_on(thread, event);
    } else if (ends_thread(thread)) {
        /* A goroutine has exited while locked to its thread, so the thread will exit too. */
        leave_own_stack(thread);
    } else if ((thread->spelled.is_ready ? marked_ids_look_up : identity_infer)(thread, event,
                                                                                &resumption)) {
        resume(thread, event, &resumption);
    } else {
        return MODEL_WAIT;
    }
    if (thread->goroutine) {
        thread->goroutine->stop_count = thread->spelled.stop_count;
        thread->goroutine->has_stop_count = thread->spelled.is_ready;
    }
    thread->spelled.is_ready = thread->is_recovering = thread->is_lost = false;
    thread->is_leaving_syscall = false;
    return MODEL_DONE;
}

void switches_find_bearings(struct go_thread *thread, const struct flow_event *arrival)
{
    struct scheduler *scheduler = thread->process->scheduler;
    enum bearing bearing = go_lookahead_find_bearing(thread, arrival);
    bool runs_goroutine = bearing != BEARING_SCHEDULER;
    struct evidence evidence =
        runs_goroutine ? evidence_gather(thread, NULL) : (struct evidence){0};
    struct goroutine *goroutine = thread->goroutine;
    /* If flow returns into the old stack, or stays in one of its functions, it is the same
     * goroutine's. */
    bool goes_on = goroutine && runs_goroutine &&
                   (evidence_reaches(scheduler, &evidence, &goroutine->stack) ||
                    (!evidence.count && call_stack_holds(&goroutine->stack, arrival->to_function)));
    if (goroutine && !goes_on)
        goroutine_lose(goroutine);
    thread->is_lost = false;
    if (!runs_goroutine)
        return;
    if (thread->flow->own.gap)
        call_stack_begin_level(scheduler->ledger, &thread->flow->own);
    adopt(thread, goes_on ? goroutine : goroutine_discover(thread->process));
    /* The gap may have hidden the start or the end of a system call. */
    if (bearing == BEARING_SYSCALL)
        syscalls_enter(thread, 0);
    else if (bearing == BEARING_RUNNING)
        syscalls_leave(thread, false);
}

void switches_begin_callback(struct go_thread *thread)
{
    struct go_process *process = thread->process;
    if (thread->goroutine) {
        thread->flow->stack = &thread->goroutine->stack;
        return;
    }
    struct goroutine *goroutine =
        thread->spelled.is_ready ? map_get_pointer(&process->by_id, thread->spelled.id, 0) : NULL;
    if (!goroutine || goroutine->thread) {
        goroutine = goroutine_create(thread);
        scheduler_track(process->scheduler, goroutine->stack.track)->name =
            ledger_string(ledger_of(thread), "runtime.cgocallback");
        if (thread->spelled.is_ready)
            goroutine_identify(goroutine, thread->spelled.id, CERTAINTY_EXACT);
    }
    goroutine->is_new = thread->spelled.is_ready = false;
    thread->is_foreign = thread->has_switched = true;
    /* It arrives as if from a system call, with no P. */
    goroutine_start(goroutine, thread,
                    (struct timeline_event){.certainty = thread->module->marking
                                                             ? CERTAINTY_EXACT
                                                             : CERTAINTY_CERTAIN});
    goroutine_change(goroutine, GOROUTINE_IN_SYSCALL,
                     (struct timeline_event){.kind = TIMELINE_GO_SYSCALL});
    procs_release(thread);
    thread->flow->stack = &goroutine->stack;
}

void switches_end_callback(struct go_thread *thread)
{
    if (thread->is_foreign && !thread->flow->stack->frames.count)
        thread->flow->stack = &thread->flow->own;
}
