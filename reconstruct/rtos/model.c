/* Bare-metal cores: faults, tail chains, and the task switches of an RTOS. */
#include "base/memory.h"
#include "reconstruct/rtos/kernels.h"
#include "reconstruct/rtos/tasks.h"

struct core {
    struct tasks tasks;
    bool has_kernel;
    bool will_switch;     /* when the outermost handler returns */
    bool had_pendsv;      /* since the outermost exception began */
    bool is_interrupted;  /* the outermost exception is not the task's own doing */
    uint64_t chained;     /* where a handler that was tail-chained would have returned to */
    uint64_t past_vector; /* the stack's instruction count after the first of the last handler */
};

struct rtos {
    struct ledger *ledger;
    struct threads *threads;
    VECTOR(struct core *) cores;
    struct map images; /* to 1 if it has no kernel, 2 if it has */
    uint64_t last_task_id;
    struct task_writes writes;
};

/* The open exceptions of the top level. */
struct nesting {
    size_t count, innermost, outermost;
};

static void *create(struct ledger *ledger, struct threads *threads)
{
    struct rtos *rtos = xcalloc(1, sizeof *rtos);
    rtos->ledger = ledger;
    rtos->threads = threads;
    rtos->writes = task_writes_read(ledger->timeline->recording, &ledger->store->spans->list);
    return rtos;
}

static struct core *core_of(struct rtos *rtos, struct flow_thread *thread)
{
    if (!thread->model_state) {
        struct core *core = thread->model_state = xcalloc(1, sizeof *core);
        core->tasks = (struct tasks){.ledger = rtos->ledger,
                                     .threads = rtos->threads,
                                     .core = thread,
                                     .last_id = &rtos->last_task_id,
                                     .writes = &rtos->writes};
        vector_push(&rtos->cores, core);
    }
    return thread->model_state;
}

static struct nesting nesting_of(const struct call_stack *stack)
{
    /* No real stack is deeper. Without a bound, searching a stack that errors have deepened would
     * take quadratic time. */
    enum {
        MAX_SEARCH = 1024
    };
    struct nesting nesting = {0};
    size_t floor = stack->frames.count - LESSER(stack->frames.count, MAX_SEARCH);
    for (size_t i = stack->frames.count; i-- > GREATER(floor, call_stack_base(stack));) {
        if (!(stack->frames.items[i].flags & FRAME_EXCEPTION))
            continue;
        nesting.innermost = nesting.count++ ? nesting.innermost : i;
        nesting.outermost = i;
    }
    return nesting;
}

/* Whatever runs when a kernel is first met is a task, or will become one. */
static void look_for_kernel(struct rtos *rtos, struct core *core, const struct flow_event *event)
{
    const struct image *image = ledger_code_at(rtos->ledger, event->to)->image;
    if (!image)
        return;
    if (!map_get(&rtos->images, (uintptr_t)image, 0))
        map_set(&rtos->images, (uintptr_t)image, 0, 1 + kernel_is_in(image));
    core->has_kernel = map_get(&rtos->images, (uintptr_t)image, 0) == 2;
    if (!core->has_kernel ||
        kernel_switch_entered(rtos->ledger->timeline->functions, event) == SWITCH_BY_SCHEDULER)
        return;
    call_stack_finish(rtos->ledger, &core->tasks.core->own);
    tasks_start(&core->tasks, false, 0);
}

static void enter_exception(struct ledger *ledger, struct core *core,
                            const struct flow_event *event)
{
    struct call_stack *stack = core->tasks.core->stack;
    const char *name = functions_get(ledger->timeline->functions, event->to_function)->name;
    bool is_pendsv = strcmp(name, "[PendSV]") == 0;
    core->had_pendsv |= is_pendsv;
    core->will_switch |= is_pendsv && core->has_kernel;
    if (core->has_kernel && event->from && !nesting_of(stack).count)
        core->is_interrupted = !is_pendsv && strcmp(name, "[SVC]") != 0;
    if (stack->gap)
        call_stack_begin_level(ledger, stack);
    call_stack_push(ledger, stack, event->to_function, event->from ? event->from : core->chained,
                    FRAME_EXCEPTION | (event->detail == EXCEPTION_FAULT ? FRAME_FAULT : 0));
    stack->is_off = true;
    core->chained = 0;
    core->past_vector = stack->instructions + 1;
    tasks_set_interrupted(&core->tasks, true);
}

/* Closes the frames that are the kernel's way out of the running task: its exceptions, or else the
 * function that it called. */
static void leave_task(struct ledger *ledger, struct core *core, bool by_call)
{
    struct call_stack *stack = core->tasks.core->stack;
    if (!core->tasks.running)
        return;
    struct nesting nesting = nesting_of(stack);
    uint64_t resume = 0;
    if (nesting.count || (by_call && call_stack_top(stack))) {
        size_t depth = nesting.count ? nesting.outermost : stack->frames.count - 1;
        resume = stack->frames.items[depth].resume;
        call_stack_unwind(ledger, stack, depth);
    }
    tasks_suspend(&core->tasks, resume, nesting.count && core->is_interrupted);
}

/* Whether the outermost handler returns into another task, though no function that is known to
 * switch has run. An optimiser can inline those, and firmware can lack their names. */
static bool returns_elsewhere(const struct core *core, struct nesting nesting,
                              const struct flow_event *event)
{
    if (nesting.count != 1)
        return false;
    const struct frame *exception = &core->tasks.core->stack->frames.items[nesting.outermost];
    if (!exception->resume || exception->resume == event->to || exception->flags & FRAME_FAULT)
        return false;
    return core->has_kernel ? event->flags & FLOW_TO_ENTRY : core->had_pendsv;
}

static enum model_verdict leave_exception(struct ledger *ledger, struct core *core,
                                          const struct flow_event *event)
{
    struct call_stack *stack = core->tasks.core->stack;
    struct nesting nesting = nesting_of(stack);
    if (!event->to) {
        core->chained = nesting.count ? stack->frames.items[nesting.innermost].resume : 0;
        if (!nesting.count) /* the trace began in that handler */
            call_stack_unwind(ledger, stack, call_stack_base(stack));
        return MODEL_PASS;
    }
    /* Firmware that copies its vectors into place can seem to return at one. */
    if (stack->instructions == core->past_vector && event->flags & FLOW_TO_ENTRY && nesting.count &&
        stack->frames.items[nesting.innermost].resume != event->to)
        return MODEL_PASS;
    if (returns_elsewhere(core, nesting, event))
        core->has_kernel = core->will_switch = true;
    core->had_pendsv &= nesting.count > 1;
    bool is_dispatch = core->has_kernel && !core->tasks.running && !nesting.count;
    if (!is_dispatch && (!core->will_switch || nesting.count > 1)) {
        tasks_set_interrupted(&core->tasks, nesting.count > 1);
        return MODEL_PASS;
    }
    core->will_switch = false;
    leave_task(ledger, core, false);
    tasks_resume(&core->tasks, event);
    return MODEL_DONE;
}

static enum model_verdict leave_function(struct ledger *ledger, struct core *core,
                                         const struct flow_event *event)
{
    struct call_stack *stack = core->tasks.core->stack;
    const struct frame *top = call_stack_top(stack);
    if (!core->has_kernel || !event->to || !top)
        return MODEL_PASS;
    if (core->tasks.running) {
        if (kernel_switch_of(ledger->timeline->functions, top->function) != SWITCH_AT_RETURN)
            return MODEL_PASS;
        uint64_t resume = top->resume;
        call_stack_pop(ledger, stack);
        tasks_suspend(&core->tasks, resume, false);
    } else if (top->resume || !(top->flags & FRAME_PINNED)) {
        return MODEL_PASS;
    }
    tasks_resume(&core->tasks, event);
    return MODEL_DONE;
}

static enum model_verdict enter_function(struct ledger *ledger, struct core *core,
                                         const struct flow_event *event)
{
    struct flow_thread *thread = core->tasks.core;
    enum switch_style style = kernel_switch_entered(ledger->timeline->functions, event);
    if (event->kind == FLOW_CALL && event->flags & FLOW_INDIRECT &&
        kernel_is_task_wrapper(ledger->timeline->functions, event->from_function))
        tasks_name(&core->tasks, event->to_function);
    core->will_switch |= style == SWITCH_AT_EXCEPTION_RETURN;
    if (style != SWITCH_BY_SCHEDULER)
        return MODEL_PASS;
    /* An interrupt ends here without returning, whether it came in a task or in the idle loop. */
    call_stack_end_gap(ledger, thread->stack);
    leave_task(ledger, core, event->kind == FLOW_JUMP);
    call_stack_finish(ledger, &thread->own);
    call_stack_push(ledger, &thread->own, event->to_function, 0, FRAME_PINNED);
    thread->own.is_off = false;
    return MODEL_DONE;
}

/* A debug halt has no return: trace comes on again where it stopped. So may a handler whose own
 * code is not traced. */
static void notice_arrival(struct core *core, const struct flow_event *event)
{
    const struct call_stack *stack = core->tasks.core->stack;
    struct nesting nesting = nesting_of(stack);
    if (!nesting.count || stack->frames.items[nesting.outermost].resume == event->to)
        tasks_set_interrupted(&core->tasks, false);
}

static enum model_verdict handle(void *model, struct flow_thread *thread,
                                 const struct flow_event *event)
{
    struct rtos *rtos = model;
    struct core *core = core_of(rtos, thread);
    bool may_meet_kernel =
        event->kind == FLOW_ON || kernel_switch_entered(rtos->ledger->timeline->functions, event);
    if (!core->has_kernel && may_meet_kernel)
        look_for_kernel(rtos, core, event);
    if (event->kind == FLOW_ON)
        notice_arrival(core, event);
    switch (event->kind) {
    case FLOW_EXCEPTION:
        if (!(event->flags & FLOW_NO_FRAME)) /* one in stale trace is only counted */
            enter_exception(rtos->ledger, core, event);
        return MODEL_DONE;
    case FLOW_EXCEPTION_RETURN:
        return leave_exception(rtos->ledger, core, event);
    case FLOW_RETURN:
        return leave_function(rtos->ledger, core, event);
    case FLOW_GAP:
        if (event->detail != GAP_NO_CODE) {
            core->will_switch = core->had_pendsv = false;
            tasks_doubt(&core->tasks);
            tasks_set_interrupted(&core->tasks, false);
        }
        return MODEL_PASS;
    default:
        return enter_function(rtos->ledger, core, event);
    }
}

static void finish(void *model, struct warnings *warnings)
{
    (void)warnings;
    struct rtos *rtos = model;
    VECTOR_EACH (core, &rtos->cores) {
        tasks_finish(&(*core)->tasks);
        free(*core);
    }
    vector_free(&rtos->cores);
    map_free(&rtos->images);
    vector_free(&rtos->writes.list);
    free(rtos);
}

const struct runtime_model rtos_model = {create, kernel_declare_watches, handle, finish};
