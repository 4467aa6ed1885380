#include "reconstruct/go/inference/evidence.h"

#include "base/memory.h"
#include "reconstruct/go/modules.h"

enum {
    MAX_EVIDENCE = 4096,
    MAX_SEARCHED_FRAMES = 256,
};

/* Closes the innermost call that resumes at `address`, and those above it. */
static void close_calls(struct scheduler *scheduler, uint64_t address)
{
    size_t count = scheduler->scratch.count;
    for (size_t i = count; i-- > 0 && count - i < MAX_SEARCHED_FRAMES;)
        if (scheduler->scratch.items[i] == address) {
            scheduler->scratch.count = i;
            return;
        }
}

/* A span can begin at a return address, and flow then arrives without having left. */
static bool may_close_calls(const struct flow_event *event, bool has_left)
{
    return event->kind == FLOW_ON ? has_left : event->kind != FLOW_BRANCH && event->kind < FLOW_ON;
}

static bool ends_slice(struct scheduler *scheduler, const struct flow_event *event)
{
    enum role role = scheduler_role_entered(scheduler, event);
    return role == ROLE_MCALL || role == ROLE_SCHEDULE ||
           (event->kind == FLOW_GAP && event->detail != GAP_NO_CODE);
}

/* Before Go 1.25, arm64's asyncPreempt leaves by a jump. */
static bool is_return(struct scheduler *scheduler, const struct flow_event *event)
{
    return event->kind == FLOW_RETURN ||
           (event->kind == FLOW_JUMP && event->flags & FLOW_INDIRECT &&
            scheduler_role(scheduler, event->from_function) == ROLE_ASYNC_PREEMPT);
}

static void add_evidence(struct scheduler *scheduler, uint64_t address, uint32_t function)
{
    vector_push(&scheduler->evidence, address);
    vector_push(&scheduler->evidence_functions, function);
}

static struct evidence gathered(const struct scheduler *scheduler)
{
    return (struct evidence){.addresses = scheduler->evidence.items,
                             .count = scheduler->evidence.count,
                             .functions = scheduler->evidence_functions.items};
}

/* Reads on to gogo's jump. Gives NULL unless the scheduler gets there by way of `role` alone. */
static const struct flow_event *find_landing(struct scheduler *scheduler,
                                             struct lookahead *lookahead, enum role role)
{
    enum role last = ROLE_NONE;
    for (const struct flow_event *event;
         (event = lookahead_next(lookahead)) && event->kind != FLOW_GAP;) {
        enum role entered = scheduler_role_entered(scheduler, event);
        if (entered && (last = entered) != role)
            break;
        if (site_passed(event) == SITE_GOGO && event->flags & FLOW_INDIRECT)
            return last == role ? event : NULL;
    }
    return NULL;
}

/* Heights count the calls that the slice has open. */
struct panic_count {
    size_t exception_height; /* of the outermost that is open; 0 if none is */
    size_t height;           /* of gopanic; 0 if unknown */
    size_t unwound;
};

static void count_panic(struct scheduler *scheduler, const struct flow_event *event,
                        struct panic_count *panic)
{
    size_t height = scheduler->scratch.count;
    if (height < panic->exception_height)
        panic->exception_height = 0;
    if (event->kind == FLOW_EXCEPTION && !panic->exception_height)
        panic->exception_height = height;
    /* A fault leaves its handler among the open calls. */
    if (scheduler_role_entered(scheduler, event) == ROLE_PANIC) {
        panic->height = panic->exception_height ? 0 : height;
        panic->unwound = 0;
    }
    panic->unwound += site_passed(event) == SITE_UNWIND;
}

static struct evidence gather(struct scheduler *scheduler, const struct flow_event *landing,
                              struct lookahead lookahead)
{
    scheduler->evidence.count = scheduler->evidence_functions.count = scheduler->scratch.count = 0;
    if (landing)
        add_evidence(scheduler, landing->to, landing->to_function);
    struct panic_count panic = {0};
    const struct flow_event *event = NULL;
    bool has_left = false;
    while (scheduler->evidence.count < MAX_EVIDENCE && (event = lookahead_next(&lookahead)) &&
           !ends_slice(scheduler, event)) {
        if (event->kind == FLOW_CALL && !(event->flags & FLOW_NO_FRAME))
            vector_push(&scheduler->scratch, event->from + event->size);
        else if (event->kind == FLOW_EXCEPTION)
            vector_push(&scheduler->scratch, event->from);
        else if (!scheduler->scratch.count && is_return(scheduler, event))
            add_evidence(scheduler, event->to, event->to_function);
        else if (may_close_calls(event, has_left))
            close_calls(scheduler, event->to);
        if (event->kind <= FLOW_GAP)
            has_left = event->kind == FLOW_EXCEPTION || event->kind >= FLOW_OFF;
        if (event->flags & FLOW_PINNED || event->kind == FLOW_EXCEPTION || panic.exception_height)
            count_panic(scheduler, event, &panic);
    }
    struct evidence evidence = gathered(scheduler);
    if (panic.height && panic.unwound > panic.height && event &&
        scheduler_role_entered(scheduler, event) == ROLE_MCALL) {
        const struct flow_event *recovery = find_landing(scheduler, &lookahead, ROLE_RECOVERY);
        evidence.recoverer = recovery ? recovery->to_function : 0;
        evidence.recoverer_distance = panic.unwound - panic.height;
    }
    return evidence;
}

struct evidence evidence_gather(struct go_thread *thread, const struct flow_event *landing)
{
    return gather(thread->process->scheduler, landing, go_thread_look_ahead(thread));
}

const struct flow_event *evidence_foresee(struct go_thread *thread, struct evidence *evidence)
{
    struct scheduler *scheduler = thread->process->scheduler;
    struct lookahead lookahead = go_thread_look_ahead(thread);
    const struct flow_event *landing = find_landing(scheduler, &lookahead, ROLE_EXECUTE);
    if (landing)
        *evidence = gather(scheduler, landing, lookahead);
    return landing;
}

/* `depth` frames are left after the evidence's returns. */
static enum fit compare_recoverer(const struct evidence *evidence, const struct call_stack *stack,
                                  size_t depth)
{
    if (!evidence->recoverer)
        return FIT_FULLY;
    size_t base = call_stack_base(stack);
    if (depth <= base + evidence->recoverer_distance)
        return base < stack->frames.count && stack->frames.items[base].flags & FRAME_UNSEEN
                   ? FIT_PARTLY
                   : FIT_NONE;
    return stack->frames.items[depth - 1 - evidence->recoverer_distance].function ==
                   evidence->recoverer
               ? FIT_FULLY
               : FIT_NONE;
}

struct agreement evidence_compare_at(const struct evidence *evidence,
                                     const struct call_stack *stack, size_t depth)
{
    size_t base = call_stack_base(stack), agreed = 0;
    for (; agreed < evidence->count && depth > base; agreed++) {
        uint64_t resume = stack->frames.items[--depth].resume;
        if (resume != evidence->addresses[agreed])
            return (struct agreement){!resume && agreed ? FIT_PARTLY : FIT_NONE, agreed};
    }
    return (struct agreement){agreed == evidence->count ? compare_recoverer(evidence, stack, depth)
                              : agreed                  ? FIT_PARTLY
                                                        : FIT_NONE,
                              agreed};
}

bool evidence_continue(struct go_process *process, struct evidence *evidence, uint32_t stack)
{
    struct scheduler *scheduler = process->scheduler;
    const struct timeline *timeline = scheduler->ledger->timeline;
    size_t known = evidence->count + (evidence->recoverer ? evidence->recoverer_distance : 0);
    size_t depth = 0;
    uint32_t rest = 0;
    for (; stack && depth < MAX_EVIDENCE; depth++) {
        const struct stack_node *node = stack_table_node(&timeline->stacks, stack);
        const struct loaded_module *module = modules_of_function(process, node->function);
        if (!module ||
            (depth < evidence->count ? node->address + module->bias != evidence->addresses[depth]
                                     : depth + 1 == known && node->function != evidence->recoverer))
            return false;
        rest = depth == evidence->count ? stack : rest;
        stack = node->caller;
    }
    if (!rest || stack || depth < known)
        return false;
    for (; rest; rest = stack_table_node(&timeline->stacks, rest)->caller) {
        const struct stack_node *node = stack_table_node(&timeline->stacks, rest);
        add_evidence(scheduler, node->address + modules_of_function(process, node->function)->bias,
                     node->function);
    }
    *evidence = gathered(scheduler);
    return true;
}

struct junction evidence_find_junction(const struct evidence *evidence,
                                       const struct call_stack *stack)
{
    const struct frame *frames = stack->frames.items;
    size_t count = stack->frames.count, depth = count, left = evidence->count;
    if (!left || !call_stack_holds(stack, evidence->functions[--left]))
        return (struct junction){0};
    while (depth > call_stack_base(stack) &&
           frames[depth - 1].function != evidence->functions[left])
        if (count - --depth == MAX_SEARCHED_FRAMES)
            return (struct junction){0};
    if (depth == call_stack_base(stack))
        return (struct junction){0};
    for (; left && depth < count && frames[depth].resume == evidence->addresses[left] &&
           frames[depth].function == evidence->functions[left - 1];
         left--)
        depth++;
    return (struct junction){depth, evidence->count - left};
}

bool evidence_reaches(struct scheduler *scheduler, const struct evidence *evidence,
                      const struct call_stack *stack)
{
    size_t count = stack->frames.count;
    for (size_t i = count; i-- > 1 && count - i < MAX_SEARCHED_FRAMES;)
        for (size_t j = 0; j < LESSER(evidence->count, MAX_SEARCHED_FRAMES); j++)
            if (stack->frames.items[i].resume == evidence->addresses[j] &&
                !scheduler_is_runtime(scheduler, stack->frames.items[i - 1].function))
                return true;
    return false;
}
