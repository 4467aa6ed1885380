/* Go's scheduler, as control flow: what each watched call and instruction means. */
#include "base/memory.h"
#include "image/go/go_image.h"
#include "reconstruct/go/callers.h"
#include "reconstruct/go/code/launchers.h"
#include "reconstruct/go/goroutines.h"
#include "reconstruct/go/inference/candidates.h"
#include "reconstruct/go/inference/queues.h"
#include "reconstruct/go/labels.h"
#include "reconstruct/go/lookahead.h"
#include "reconstruct/go/marked_ids.h"
#include "reconstruct/go/modules.h"
#include "reconstruct/go/order.h"
#include "reconstruct/go/phases.h"
#include "reconstruct/go/process.h"
#include "reconstruct/go/procs.h"
#include "reconstruct/go/stubs.h"
#include "reconstruct/go/switches.h"
#include "reconstruct/go/syscalls.h"

static uint64_t return_address(const struct flow_event *event)
{
    return event->from + event->size;
}

static void note(struct go_thread *thread, const char *what, uint64_t address, uint8_t flags)
{
    struct ledger *ledger = thread->process->scheduler->ledger;
    struct call_stack *stack = thread->flow->stack;
    ledger_log(ledger, (struct timeline_event){.kind = TIMELINE_NOTE,
                                               .track = stack->track,
                                               .name = ledger_string(ledger, what),
                                               .stack = call_stack_intern(ledger, stack, address),
                                               .flags = flags});
}

static void enter_syscall(struct go_thread *thread, const struct flow_event *event)
{
    struct scheduler *scheduler = thread->process->scheduler;
    struct goroutine *goroutine = switches_need_goroutine(thread, event);
    uint32_t stack = call_stack_intern(scheduler->ledger, &goroutine->stack, return_address(event));
    if (stack && scheduler_role(scheduler, event->from_function) == ROLE_SYSCALL_PROLOGUE)
        stack = stack_table_node(&scheduler->ledger->timeline->stacks, stack)->caller;
    syscalls_enter(thread, stack);
}

/* As newproc1 returns, which is when the runtime's own trace notes it. A marked binary spells the
 * id just before, or up to Go 1.23 just after. */
static void create(struct go_thread *thread, enum role caller)
{
    struct goroutine *goroutine = goroutine_create(thread);
    thread->creation.is_under_way = false;
    thread->creation.track = thread->creation.id ? 0 : goroutine->stack.track;
    if (thread->creation.id)
        goroutine_identify(goroutine, thread->creation.id, CERTAINTY_EXACT);
    /* A coroutine is born blocked, and the first switch to it wakes it. */
    if (caller == ROLE_NEW_COROUTINE)
        goroutine_change(
            goroutine, GOROUTINE_WAITING,
            (struct timeline_event){
                .kind = TIMELINE_GO_BLOCK,
                .name = ledger_string(thread->process->scheduler->ledger, reason_of_coroutine.text),
                .flags = TIMELINE_UNSEEN_ENTRY});
    queues_offer(thread, goroutine);
    threads_retry(thread->process->scheduler->threads);
}

static void launch(struct go_thread *thread, const struct flow_event *call)
{
    struct scheduler *scheduler = thread->process->scheduler;
    struct goroutine *goroutine = go_thread_actor(thread);
    if (goroutine && call->kind == FLOW_CALL)
        launchers_note_call(scheduler->ledger->timeline, goroutine->stack.track,
                            call->from_function, call->to_function);
}

static void choose(struct go_thread *thread, enum role caller)
{
    if (thread->queues.choice != CHOICE_LOCKED &&
        (caller == ROLE_PARK || caller == ROLE_SYSCALL_WITHOUT_PROC))
        thread->queues.choice = CHOICE_PREVIOUS;
}

static void switch_coroutine(struct go_thread *thread)
{
    thread->queues.choice = CHOICE_COROUTINE;
    thread->partner = thread->goroutine ? thread->goroutine->partner : 0;
}

/* A signal handler has changed the interrupted code's registers, so that it seems to call this
 * function. */
static void inject_call(struct go_thread *thread, const struct flow_event *event, enum role role)
{
    struct go_process *process = thread->process;
    struct ledger *ledger = process->scheduler->ledger;
    struct call_stack *stack = thread->flow->stack;
    call_stack_end_gap(ledger, stack);
    size_t handler = stack->frames.count;
    while (handler > call_stack_base(stack) &&
           !(stack->frames.items[handler - 1].flags & FRAME_HANDLER))
        handler--;
    uint64_t interrupted = 0;
    if (handler > call_stack_base(stack) + 1) {
        interrupted = stack->frames.items[handler - 2].resume;
        call_stack_unwind(ledger, stack, handler - 2);
    } else {
        call_stack_unwind(ledger, stack, call_stack_base(stack));
    }
    stack->is_off = false;
    const struct loaded_module *module = interrupted ? modules_meet(process, interrupted) : NULL;
    if (role == ROLE_SIGPANIC)
        note(thread, "fault", interrupted + 1, TIMELINE_FAULT);
    else if (module)
        interrupted = module->bias +
                      go_image_restart_address(image_go(module->image), interrupted - module->bias);
    call_stack_push(ledger, stack, event->to_function, interrupted,
                    role == ROLE_SIGPANIC ? FRAME_FAULT : 0);
}

static void follow_scheduler(struct go_thread *thread, enum role role, enum role caller)
{
    struct go_process *process = thread->process;
    switch (role) {
    case ROLE_SCHEDULER_INIT:
        process->is_complete = !process->goroutines.count;
        break;
    case ROLE_SCHEDULE:
        if (thread->goroutine)
            goroutine_lose(thread->goroutine);
        thread->is_lost = false;
        queues_begin_search(thread);
        break;
    case ROLE_EXECUTE:
        choose(thread, caller);
        break;
    case ROLE_SWITCH_COROUTINE:
        switch_coroutine(thread);
        break;
    case ROLE_RECOVERY:
        thread->is_recovering = true;
        break;
    case ROLE_STOP_LOCKED:
        thread->queues.choice = CHOICE_LOCKED;
        break;
    case ROLE_START_LOCKED:
        queues_begin_search(thread);
        threads_retry(process->scheduler->threads);
        break;
    case ROLE_STEAL_WORK:
        queues_run_dry(thread);
        break;
    case ROLE_DROP_THREAD:
        if (thread->goroutine && thread->is_foreign && !go_thread_actor(thread)) {
            procs_release(thread);
            goroutine_free(thread->goroutine, true);
        }
        break;
    case ROLE_THREAD_START:
        break;
    default:
        switches_stop(thread, role, caller);
        break;
    }
}

static enum model_verdict follow_call(struct go_thread *thread, const struct flow_event *event,
                                      enum role role)
{
    struct go_process *process = thread->process;
    switch (role) {
    case ROLE_MCALL:
    case ROLE_MORESTACK:
        switches_leave(thread, event);
        return MODEL_DONE;
    case ROLE_ENTER_SYSCALL:
        enter_syscall(thread, event);
        break;
    case ROLE_EXIT_SYSCALL:
        switches_need_goroutine(thread, event);
        thread->is_leaving_syscall = true;
        break;
    case ROLE_PANIC:
        note(thread, "panic", return_address(event), 0);
        break;
    case ROLE_ASSIST_WORK:
        if (go_thread_actor(thread))
            phases_begin_assist(thread->goroutine);
        break;
    case ROLE_ACQUIRE_SEMAPHORE:
        if (go_thread_actor(thread))
            switches_ask_semaphore(thread->goroutine);
        break;
    case ROLE_GC_BEGIN:
        phases_begin_cycle(thread);
        break;
    case ROLE_CALLBACK:
        if (!go_thread_actor(thread)) {
            thread->floor = thread->flow->own.frames.count;
            switches_begin_callback(thread);
        }
        break;
    case ROLE_CREATE:
        thread->creation.track = 0;
        thread->creation.id = 0;
        thread->creation.is_under_way = true;
        break;
    case ROLE_SEND:
    case ROLE_RECEIVE:
    case ROLE_DEQUEUE_WAITER:
        if (!thread->module->marking &&
            (role != ROLE_DEQUEUE_WAITER || go_lookahead_may_wake(thread)))
            queues_pick_waiter(thread, role, return_address(event));
        break;
    case ROLE_READY:
        if (!thread->module->marking)
            queues_offer_wake(thread, return_address(event));
        break;
    case ROLE_QUEUE_OVERFLOW:
        queues_overflow(thread);
        break;
    case ROLE_QUEUE_BATCH:
        queues_keep_batch(thread);
        break;
    case ROLE_ACQUIRE_PROC:
        /* One that enters a system call can borrow a P, to make a thread for the one it gives up.
         */
        if (thread->is_leaving_syscall)
            syscalls_leave(thread, true);
        procs_acquire(thread);
        break;
    case ROLE_RELEASE_PROC:
        /* procresize moves the P of a running goroutine. */
        if (!thread->goroutine || thread->goroutine->state != GOROUTINE_RUNNING)
            procs_release(thread);
        break;
    case ROLE_HAND_OFF_PROC:
        if (!thread->has_switched)
            procs_retake(process);
        break;
    case ROLE_STOP_WORLD:
        phases_stop_world(thread, return_address(event));
        break;
    case ROLE_START_WORLD:
        phases_start_world(thread);
        break;
    case ROLE_COPY_STACK:
        if (callers_role_of_caller(process, event, role) == ROLE_NEW_STACK)
            switches_begin_growth(thread);
        break;
    case ROLE_SET_LABELS: /* by a call that spelled none */
        labels_set(go_thread_actor(thread), 0);
        break;
    default:
        if (role >= ROLE_SCHEDULER_INIT && role < ROLE_CALLBACK)
            follow_scheduler(thread, role, callers_role_of_caller(process, event, role));
        break;
    }
    return MODEL_PASS;
}

static enum model_verdict follow_return(struct go_thread *thread, const struct flow_event *event)
{
    struct scheduler *scheduler = thread->process->scheduler;
    enum role role = scheduler_role(scheduler, event->from_function);
    const struct frame *top = call_stack_top(thread->flow->stack);
    if (role == ROLE_CREATE)
        create(thread, scheduler_role(scheduler, event->to_function));
    else if (role == ROLE_EXIT_SYSCALL)
        syscalls_leave(thread, false);
    else if (role == ROLE_ASSIST && go_thread_actor(thread) &&
             !(top && top->flags & FRAME_RECURSIVE))
        phases_end_assist(thread->goroutine);
    if (role != ROLE_CALLBACK)
        return MODEL_PASS;
    unwind_apply(scheduler->ledger, thread->flow->stack, event);
    switches_end_callback(thread);
    return MODEL_DONE;
}

/* Flow can also come to the end of an inlined copy without having been in it. */
static void follow_copy(struct go_thread *thread, const struct flow_event *event)
{
    enum role entered = role_of_copy(event, TAG_ENTERS_COPY);
    enum role left = role_of_copy(event, TAG_LEAVES_COPY);
    if (entered)
        follow_call(thread, event, entered);
    else if (left == ROLE_CREATE && thread->creation.is_under_way)
        create(thread, scheduler_role(thread->process->scheduler, event->from_function));
    else if (left == ROLE_ASSIST && go_thread_actor(thread))
        phases_end_assist(thread->goroutine);
}

static enum model_verdict follow_branch(struct go_thread *thread, const struct flow_event *event)
{
    struct scheduler *scheduler = thread->process->scheduler;
    if (event->kind == FLOW_RETURN)
        return follow_return(thread, event);
    enum site site = site_passed(event);
    if (site == SITE_GOGO && event->flags & FLOW_INDIRECT) {
        /* Only here is it known that gdestroy was not called, and so that the old coroutine lives
         * on. */
        if (thread->queues.choice == CHOICE_COROUTINE)
            switches_stop(thread, ROLE_SWITCH_COROUTINE, ROLE_NONE);
        return switches_land(thread, event);
    }
    if (site == SITE_REGAIN_PROC) {
        syscalls_leave(thread, true);
    } else if (site == SITE_LAUNCH) {
        launch(thread, event);
    } else if (site == SITE_COUNT_STOP) {
        marked_ids_count_stop(thread);
    } else if (site >= SITE_PUT_NEXT && !thread->module->marking) {
        queues_pass_site(thread, site, return_address(event));
        if (site == SITE_STEAL_NEXT || site == SITE_STEAL_RING)
            candidates_find_loot(thread);
        threads_retry(scheduler->threads);
    }
    return event->kind != FLOW_BRANCH && event->flags & FLOW_TO_ENTRY
               ? follow_call(thread, event, scheduler_role(scheduler, event->to_function))
               : MODEL_PASS;
}

static enum model_verdict follow_arrival(struct go_thread *thread, const struct flow_event *event)
{
    struct go_process *process = thread->process;
    struct call_stack *stack = thread->flow->stack;
    if (thread->is_lost && (stack->gap || !stack->frames.count)) {
        switches_find_bearings(thread, event);
        return MODEL_PASS;
    }
    enum role role = event->flags & FLOW_PINNED && (stack->is_off || stack->gap)
                         ? scheduler_role(process->scheduler, event->to_function)
                         : ROLE_NONE;
    const struct frame *top = call_stack_top(stack);
    if ((role != ROLE_ASYNC_PREEMPT && role != ROLE_SIGPANIC) || (top && top->resume == event->to))
        return MODEL_PASS;
    inject_call(thread, event, role);
    return MODEL_DONE;
}

static void follow_exec(struct scheduler *scheduler, struct flow_thread *flow)
{
    process_end(process_thread_of(scheduler, flow)->process);
    flow->has_execed = false;
    flow->now = scheduler->ledger->now;
    scheduler->ledger->thread = flow->track;
}

static enum model_verdict handle(void *model, struct flow_thread *flow,
                                 const struct flow_event *event)
{
    if (flow->has_execed)
        follow_exec(model, flow);
    struct go_thread *thread = process_thread_of(model, flow);
    struct go_process *process = thread->process;
    if (event->kind == FLOW_ON)
        return follow_arrival(thread, event);
    if (event->kind == FLOW_GAP && event->detail != GAP_NO_CODE) {
        struct ledger *ledger = process->scheduler->ledger;
        vector_push(&process->gaps, (struct past_gap){ledger->now, timeline_log_slot(ledger->log)});
        thread->is_lost = true;
        thread->spelled.is_ready = process->is_complete = false;
        thread->spelled.speller = (struct marking_speller){0};
        thread->spelled.entry.from = thread->spelled.labels.size = 0;
        labels_set(thread->goroutine, 0); /* the gap may hide a change */
        queues_begin_search(thread);
    }
    if (event->kind > FLOW_BRANCH || !process_meet_go(thread, event->from_function, event->from))
        return MODEL_PASS;
    order_note_time(thread, event);
    follow_copy(thread, event);
    return stubs_are_touched(thread, event) ? stubs_follow(thread, event)
                                            : follow_branch(thread, event);
}

static void *create_model(struct ledger *ledger, struct threads *threads)
{
    struct scheduler *scheduler = xcalloc(1, sizeof *scheduler);
    scheduler->ledger = ledger;
    scheduler->threads = threads;
    return scheduler;
}

static void finish(void *model, struct warnings *warnings)
{
    struct scheduler *scheduler = model;
    VECTOR_EACH (process, &scheduler->processes) {
        scheduler->ledger->now = 0;
        process_free(*process, warnings);
    }
    vector_free(&scheduler->processes);
    vector_free(&scheduler->by_track);
    vector_free(&scheduler->roles);
    vector_free(&scheduler->evidence);
    vector_free(&scheduler->evidence_functions);
    vector_free(&scheduler->scratch);
    vector_free(&scheduler->fits);
    vector_free(&scheduler->line);
    map_free(&scheduler->process_of_pid);
    callers_free(scheduler);
    map_free(&scheduler->reasons);
    map_free(&scheduler->started_functions);
    map_free(&scheduler->start_names);
    free(scheduler);
}

const struct runtime_model go_model = {create_model, anchors_declare, handle, finish};
