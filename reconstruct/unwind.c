#include "reconstruct/unwind.h"

#include "base/memory.h"

enum {
    /* Searching a deep stack at every mismatch would be quadratic. */
    MAX_SEARCH = 65536,
    /* The kernel restarts a system call by stepping back over its instruction. */
    X86_SYSCALL_SIZE = 2,
    ARM_SYSCALL_SIZE = 4,
};

static size_t search_floor(const struct call_stack *stack)
{
    return stack->frames.count - LESSER(stack->frames.count, MAX_SEARCH);
}

static bool resumes_at(const struct frame *frame, uint64_t address)
{
    uint64_t step_back = frame->resume - address;
    return frame->resume &&
           (!step_back || (frame->flags & FRAME_EXCEPTION &&
                           (step_back == X86_SYSCALL_SIZE || step_back == ARM_SYSCALL_SIZE)));
}

bool unwind_find_resume(const struct call_stack *stack, uint64_t address, size_t *index)
{
    for (*index = stack->frames.count; *index > search_floor(stack);)
        if (resumes_at(&stack->frames.items[--*index], address))
            return true;
    return false;
}

static bool resume_at(struct ledger *ledger, struct call_stack *stack, uint64_t address)
{
    size_t index;
    if (!unwind_find_resume(stack, address, &index))
        return false;
    call_stack_unwind(ledger, stack, index);
    return true;
}

/* As longjmp and a catch do: flow lands inside a function further down. */
static bool land_in(struct ledger *ledger, struct call_stack *stack, uint32_t function)
{
    if (!function || !call_stack_holds(stack, function))
        return false;
    size_t depth = stack->frames.count;
    while (stack->frames.items[depth - 1].function != function)
        depth--;
    call_stack_unwind(ledger, stack, depth);
    return true;
}

static unsigned pinned(const struct flow_event *event)
{
    return event->flags & FLOW_PINNED ? FRAME_PINNED : 0;
}

static uint32_t target_of(struct ledger *ledger, const struct flow_event *event)
{
    return ledger_function_at(ledger, event->to_function, event->to);
}

/* The top level is empty, and flow is in a function that was open all along. */
static void reveal(struct ledger *ledger, struct call_stack *stack, const struct flow_event *event)
{
    if (!stack->levels.count)
        call_stack_begin_level(ledger, stack);
    call_stack_push(ledger, stack, target_of(ledger, event), 0,
                    event->flags & FLOW_TO_ENTRY ? 0 : FRAME_UNSEEN);
}

/* Puts the target in the top frame's place, as a tail call does. */
static void replace_top(struct ledger *ledger, struct call_stack *stack,
                        const struct flow_event *event)
{
    const struct frame *top = call_stack_top(stack);
    uint64_t resume = top ? top->resume : 0;
    unsigned flags = top ? top->flags & (FRAME_HANDLER | FRAME_CALLED_BACK | FRAME_PINNED) : 0;
    if (top && top->flags & FRAME_EXCEPTION) {
        resume = 0;
        flags = FRAME_HANDLER;
    } else if (top) {
        call_stack_pop(ledger, stack);
    }
    call_stack_push(ledger, stack, target_of(ledger, event), resume, flags | pinned(event));
}

static void apply_jump(struct ledger *ledger, struct call_stack *stack,
                       const struct flow_event *event)
{
    if (!event->to)
        return;
    if (!(event->flags & FLOW_TO_ENTRY)) {
        if (event->flags & FLOW_INDIRECT &&
            (resume_at(ledger, stack, event->to) || land_in(ledger, stack, event->to_function)))
            return;
        const struct frame *top = call_stack_top(stack);
        if (top && top->function == event->to_function)
            return;
    }
    replace_top(ledger, stack, event);
}

static void apply_return(struct ledger *ledger, struct call_stack *stack,
                         const struct flow_event *event)
{
    const struct frame *top = call_stack_top(stack);
    if (top && (top->resume == event->to || !event->to)) {
        call_stack_pop(ledger, stack);
        return;
    }
    if (top && top->flags & FRAME_CALLED_BACK) {
        call_stack_pop(ledger, stack);
        return;
    }
    if (!event->to || resume_at(ledger, stack, event->to))
        return;
    if (top && top->flags & FRAME_HANDLER) {
        call_stack_pop(ledger, stack);
        call_stack_push(ledger, stack, target_of(ledger, event), 0, FRAME_HANDLER | FRAME_RESTORER);
        return;
    }

    bool was_unknown = !top || !top->resume;
    if (top)
        call_stack_pop(ledger, stack);
    if (!call_stack_top(stack)) {
        ledger->totals->repairs += !was_unknown;
        reveal(ledger, stack, event);
    } else if (event->flags & FLOW_TO_ENTRY) {
        /* A retpoline: its call only made room for the target that it returns to. */
        replace_top(ledger, stack, event);
    } else {
        ledger->totals->repairs += call_stack_top(stack)->function != event->to_function;
        if (event->to_function && !land_in(ledger, stack, event->to_function))
            replace_top(ledger, stack, event);
    }
}

/* The innermost exception, with the handlers on it, or the stack's depth if there is none. */
static size_t innermost_exception(const struct call_stack *stack)
{
    for (size_t i = stack->frames.count;
         i-- > GREATER(call_stack_base(stack), search_floor(stack));)
        if (stack->frames.items[i].flags & FRAME_EXCEPTION)
            return i;
    return stack->frames.count;
}

/* Flow resumes after an exception, but not where any frame said. */
static void resume_elsewhere(struct ledger *ledger, struct call_stack *stack,
                             const struct flow_event *event)
{
    call_stack_unwind(ledger, stack, innermost_exception(stack));
    const struct frame *top = call_stack_top(stack);
    if (top && (top->function == event->to_function || !event->to_function))
        return;
    ledger->totals->repairs += top != NULL;
    if (!land_in(ledger, stack, event->to_function)) {
        call_stack_begin_level(ledger, stack);
        reveal(ledger, stack, event);
    }
}

static void apply_exception_return(struct ledger *ledger, struct call_stack *stack,
                                   const struct flow_event *event)
{
    if (!event->to) {
        call_stack_unwind(ledger, stack, innermost_exception(stack));
    } else if (resume_at(ledger, stack, event->to)) {
        return;
    } else if (event->flags & FLOW_TO_ENTRY && innermost_exception(stack) < stack->frames.count) {
        /* The kernel delivers a signal. */
        call_stack_unwind(ledger, stack, innermost_exception(stack) + 1);
        replace_top(ledger, stack, event);
    } else {
        if (innermost_exception(stack) == stack->frames.count)
            while (call_stack_top(stack))
                call_stack_pop(ledger, stack);
        resume_elsewhere(ledger, stack, event);
    }
}

static void arrive_after_gap(struct ledger *ledger, struct call_stack *stack,
                             const struct flow_event *event)
{
    size_t index;
    bool returns = unwind_find_resume(stack, event->to, &index);
    /* Missing code has returned to its caller; nothing else can have changed below it. */
    if (returns && stack->gap_cause == GAP_NO_CODE) {
        call_stack_end_gap(ledger, stack);
    } else {
        call_stack_begin_level(ledger, stack);
        returns = returns && unwind_find_resume(stack, event->to, &index);
    }
    if (returns)
        call_stack_unwind(ledger, stack, index);
    if (!call_stack_top(stack))
        reveal(ledger, stack, event);
}

static void enter_handler(struct ledger *ledger, struct call_stack *stack,
                          const struct flow_event *event)
{
    /* A signal that is delivered as another returns shares its context: the frames on top are the
     * trampoline and its system call. */
    size_t depth = stack->frames.count;
    const struct frame *top = vector_last(&stack->frames);
    if (depth >= call_stack_base(stack) + 3 && top[-1].flags & FRAME_RESTORER)
        call_stack_unwind(ledger, stack, depth - 2);
    call_stack_push(ledger, stack, target_of(ledger, event), 0, FRAME_HANDLER | pinned(event));
}

static void apply_arrival(struct ledger *ledger, struct call_stack *stack,
                          const struct flow_event *event)
{
    const struct frame *top = call_stack_top(stack);
    bool was_off = stack->is_off, is_entry = event->flags & FLOW_TO_ENTRY;
    stack->is_off = false;
    if (stack->gap) {
        arrive_after_gap(ledger, stack, event);
    } else if (!top) {
        if (!resume_at(ledger, stack, event->to) || !call_stack_top(stack))
            reveal(ledger, stack, event);
    } else if (!was_off) {
        /* A new span goes on where the last one stopped. */
        if (event->to_function && top->function != event->to_function &&
            !land_in(ledger, stack, event->to_function))
            replace_top(ledger, stack, event);
    } else if (resumes_at(top, event->to)) {
        call_stack_pop(ledger, stack);
    } else if (top->flags & FRAME_EXCEPTION) {
        bool is_sigreturn = top > stack->frames.items && top[-1].flags & FRAME_RESTORER;
        if ((is_sigreturn || !is_entry) && resume_at(ledger, stack, event->to))
            return;
        if (is_entry || !call_stack_holds(stack, event->to_function))
            enter_handler(ledger, stack, event);
        else
            resume_elsewhere(ledger, stack, event);
    } else if (!resume_at(ledger, stack, event->to)) {
        /* Code outside the traced range has called back, or jumped back. */
        if (is_entry || (!land_in(ledger, stack, event->to_function) && event->to_function))
            call_stack_push(ledger, stack, target_of(ledger, event), 0,
                            FRAME_CALLED_BACK | pinned(event));
    }
}

static void apply_transaction(struct ledger *ledger, struct call_stack *stack,
                              const struct flow_event *event)
{
    struct frame *top = call_stack_top(stack);
    if (event->detail == TRANSACTION_BEGIN && top) {
        stack->transaction_depth = stack->frames.count;
        return;
    }
    /* The calls made since it began never happened. The arrival names the function. */
    if (event->detail == TRANSACTION_ABORT && stack->transaction_depth > call_stack_base(stack))
        call_stack_unwind(ledger, stack, stack->transaction_depth);
    stack->transaction_depth = 0;
}

void unwind_apply(struct ledger *ledger, struct call_stack *stack, const struct flow_event *event)
{
    switch (event->kind) {
    case FLOW_CALL:
        if (!(event->flags & FLOW_NO_FRAME))
            call_stack_push(ledger, stack, event->to_function, event->from + event->size,
                            pinned(event));
        break;
    case FLOW_RETURN:
        apply_return(ledger, stack, event);
        break;
    case FLOW_JUMP:
        apply_jump(ledger, stack, event);
        break;
    case FLOW_EXCEPTION:
        if (stack->gap)
            call_stack_begin_level(ledger, stack);
        call_stack_push(ledger, stack, event->to_function, event->from, FRAME_EXCEPTION);
        stack->is_off = true;
        break;
    case FLOW_EXCEPTION_RETURN:
        apply_exception_return(ledger, stack, event);
        break;
    case FLOW_ON:
        apply_arrival(ledger, stack, event);
        break;
    case FLOW_OFF:
        stack->is_off = true;
        break;
    case FLOW_GAP:
        call_stack_begin_gap(ledger, stack, event->detail, event->to_function);
        break;
    case FLOW_TRANSACTION:
        apply_transaction(ledger, stack, event);
        break;
    default:
        break;
    }
}
