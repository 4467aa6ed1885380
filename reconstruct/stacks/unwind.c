#include "reconstruct/stacks/unwind.h"

#include "base/memory.h"

#include <elf.h>

enum {
    MAX_REFUTED = 256,
    /* On the way out of a deep recursion, asking the witness at every return would be quadratic. */
    WITNESS_INTERVAL = 64,
    /* Lock elision begins a transaction a few calls above the code that it protects. */
    MAX_TRANSACTION_RETURNS = 16,
    /* The kernel restarts a system call by stepping back over its instruction. */
    X86_SYSCALL_SIZE = 2,
    ARM_SYSCALL_SIZE = 4,
};

static bool is_kernel(uint64_t address)
{
    return address >> 63;
}

static bool resumes_at(const struct frame *frame, uint64_t address)
{
    uint64_t step_back = frame->resume - address;
    return frame->resume &&
           (!step_back || (frame->flags & FRAME_EXCEPTION &&
                           (step_back == X86_SYSCALL_SIZE || step_back == ARM_SYSCALL_SIZE)));
}

/* The frames of one suspended level. */
struct suspended {
    size_t base, end;
    bool follows_loss; /* one lies between it and the top level */
};

/* Counts, up to two, its frames that resume at `address` and suit `witness`, which may be NULL.
 * `*index` gets the innermost. */
static size_t count_resuming(const struct call_stack *stack, struct suspended level,
                             struct witness *witness, uint64_t address, size_t *index)
{
    const struct frame *frames = stack->frames.items;
    size_t floor = GREATER(level.base, call_stack_search_floor(stack)), count = 0, refuted = 0;
    for (size_t i = level.end;
         i-- > floor && count <= level.follows_loss && refuted < MAX_REFUTED;) {
        if (!resumes_at(&frames[i], address))
            continue;
        if (witness && !witness->agrees(witness, &frames[level.base], i - level.base))
            refuted++;
        else if (!count++)
            *index = i;
    }
    return count;
}

/* After a loss, several recursive calls can fit. Any choice among them would be a guess. */
static bool find_suspended(const struct ledger *ledger, const struct call_stack *stack,
                           uint64_t address, size_t *index)
{
    struct suspended level = {0};
    for (size_t i = stack->levels.count; i--;) {
        const struct stack_level *above = &stack->levels.items[i];
        level.base = i ? above[-1].base : 0;
        /* A frame that has ended still tells where its caller waits. */
        level.end = above->base - level.base > above->first_ended
                        ? level.base + above->first_ended + 1
                        : above->base;
        level.follows_loss |= above->follows_loss;
        size_t revealed = vector_last(&stack->levels)->revealed;
        if (revealed > WITNESS_INTERVAL && revealed % WITNESS_INTERVAL &&
            count_resuming(stack, level, NULL, address, index) > 1)
            return false;
        size_t count = count_resuming(stack, level, ledger->witness, address, index);
        if (count)
            return count == 1;
    }
    return false;
}

bool unwind_find_resume(const struct ledger *ledger, const struct call_stack *stack,
                        uint64_t address, size_t *index)
{
    size_t floor = GREATER(call_stack_base(stack), call_stack_search_floor(stack));
    for (*index = stack->frames.count; *index > floor;)
        if (resumes_at(&stack->frames.items[--*index], address))
            return true;
    return find_suspended(ledger, stack, address, index);
}

static bool resume_at(struct ledger *ledger, struct call_stack *stack, uint64_t address)
{
    size_t index;
    if (!unwind_find_resume(ledger, stack, address, &index))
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

/* The top level is empty, and flow is in a function that was open all along, or just begins. */
static void reveal(struct ledger *ledger, struct call_stack *stack, const struct flow_event *event)
{
    if (!stack->levels.count)
        call_stack_begin_level(ledger, stack);
    struct stack_level *level = vector_last(&stack->levels);
    level->revealed++;
    /* The call that seemed to carry on is recursive, so it may have been at another depth. */
    level->is_repaired |= event->to_function && event->to_function == level->carried_function;
    /* Otherwise a switch of stacks that we do not know would add outer frames without end. */
    unsigned flags = level->is_repaired ? FRAME_RESUMED : FRAME_UNSEEN;
    call_stack_push(ledger, stack, target_of(ledger, event), 0,
                    event->flags & FLOW_TO_ENTRY ? 0 : flags);
}

static void count_repair(struct ledger *ledger, struct call_stack *stack)
{
    ledger->totals->repairs++;
    if (stack->levels.count)
        vector_last(&stack->levels)->is_repaired = true;
}

/* Puts the target in the top frame's place, as a tail call does. */
static void replace_top(struct ledger *ledger, struct call_stack *stack,
                        const struct flow_event *event, unsigned flags)
{
    const struct frame *top = call_stack_top(stack);
    uint64_t resume = 0;
    if (top && top->flags & FRAME_EXCEPTION) {
        flags |= FRAME_HANDLER;
    } else if (top) {
        resume = top->resume;
        flags |= top->flags & (FRAME_HANDLER | FRAME_CALLED_BACK | FRAME_PINNED);
        call_stack_pop(ledger, stack);
    }
    call_stack_push(ledger, stack, target_of(ledger, event), resume, flags | pinned(event));
}

/* The frame under the top one, or NULL. */
static const struct frame *caller_of_top(const struct call_stack *stack)
{
    return stack->frames.count > call_stack_base(stack) + 1 ? vector_last(&stack->frames) - 1
                                                            : NULL;
}

static void apply_jump(struct ledger *ledger, struct call_stack *stack,
                       const struct flow_event *event)
{
    if (!event->to)
        return;
    const struct frame *top = call_stack_top(stack), *caller = caller_of_top(stack);
    if (event->flags & FLOW_TO_ENTRY) {
        /* A call that a signal injected at its caller's first instruction ends there. */
        if (caller && top->resume == event->to && caller->function == event->to_function)
            call_stack_pop(ledger, stack);
        else
            replace_top(ledger, stack, event, 0);
        return;
    }
    if (event->flags & FLOW_INDIRECT &&
        (resume_at(ledger, stack, event->to) || land_in(ledger, stack, event->to_function)))
        return;
    if (top && top->function == event->to_function)
        return;
    /* Without symbols, a function's cold part looks like a function that jumps back into it. */
    bool is_back =
        top && functions_get(ledger->timeline->functions, top->function)->flags & FUNCTION_UNNAMED;
    replace_top(ledger, stack, event, is_back ? FRAME_RESUMED : 0);
}

/* A return that fits no frame, from one that has a caller. */
static void repair_return(struct ledger *ledger, struct call_stack *stack,
                          const struct flow_event *event)
{
    const struct frame *top = call_stack_top(stack), *caller = top - 1;
    /* The callee skipped data that follows its call. */
    bool is_explained = caller->function == event->to_function;
    if (!is_explained)
        count_repair(ledger, stack);
    if (!is_explained && event->to_function && top->function == event->to_function) {
        /* The recursion was deeper than the stack had it. */
        replace_top(ledger, stack, event, FRAME_RESUMED);
        return;
    }
    /* What looked like a signal handler was the interrupted code. */
    bool drops_exception = top->flags & FRAME_RESTORER && caller->flags & FRAME_EXCEPTION;
    call_stack_unwind(ledger, stack, stack->frames.count - 1 - drops_exception);
    if (call_stack_top(stack) && event->to_function && !land_in(ledger, stack, event->to_function))
        replace_top(ledger, stack, event, FRAME_RESUMED);
}

/* Closes the frames that a return skips. Within one level, a known return address is a promise. */
static bool return_further(struct ledger *ledger, struct call_stack *stack, uint64_t address)
{
    size_t index;
    if (!unwind_find_resume(ledger, stack, address, &index))
        return false;
    if (index >= call_stack_base(stack) && vector_last(&stack->frames)->resume &&
        !(stack->frames.items[index].flags & FRAME_EXCEPTION))
        count_repair(ledger, stack);
    call_stack_unwind(ledger, stack, index);
    return true;
}

static void apply_return(struct ledger *ledger, struct call_stack *stack,
                         const struct flow_event *event)
{
    const struct frame *top = call_stack_top(stack);
    if (top && (top->resume == event->to || !event->to ||
                (top->flags & FRAME_CALLED_BACK && !ledger_code_at(ledger, event->to)->image &&
                 !event->to_function))) {
        call_stack_pop(ledger, stack);
        return;
    }
    if (!event->to)
        return;
    if (return_further(ledger, stack, event->to) || !top) {
        /* The frames that are left are right. */
    } else if ((top->flags & (FRAME_HANDLER | FRAME_RESTORER)) == FRAME_HANDLER) {
        call_stack_pop(ledger, stack);
        call_stack_push(ledger, stack, target_of(ledger, event), 0, FRAME_HANDLER | FRAME_RESTORER);
    } else if (top->flags & FRAME_CALLED_BACK) {
        call_stack_pop(ledger, stack);
    } else if (event->flags & FLOW_TO_ENTRY) {
        replace_top(ledger, stack, event, 0); /* a tail call, made by pushing its target */
    } else if (caller_of_top(stack)) {
        repair_return(ledger, stack, event);
    } else {
        if (top->resume)
            count_repair(ledger, stack);
        call_stack_pop(ledger, stack);
    }
    if (!call_stack_top(stack))
        reveal(ledger, stack, event);
    /* A level that began in a signal handler comes out at its restorer, where no call returns. */
    if (!caller_of_top(stack) && !call_stack_top(stack)->resume &&
        (event->flags & FLOW_TO_ENTRY || !ledger_code_at(ledger, event->to)->image))
        call_stack_top(stack)->flags |= FRAME_RESTORER;
}

/* The innermost exception, with the handlers on it, or the stack's depth if there is none. */
static size_t innermost_exception(const struct call_stack *stack)
{
    for (size_t i = stack->frames.count;
         i-- > GREATER(call_stack_base(stack), call_stack_search_floor(stack));)
        if (stack->frames.items[i].flags & FRAME_EXCEPTION)
            return i;
    return stack->frames.count;
}

/* A handler's way back ends with the frames of the restorer and of its system call. They go, and
 * leave the exception that the signal came in on top. */
static void leave_restorer(struct ledger *ledger, struct call_stack *stack)
{
    size_t depth = stack->frames.count;
    if (depth >= call_stack_base(stack) + 3 && caller_of_top(stack)->flags & FRAME_RESTORER)
        call_stack_unwind(ledger, stack, depth - 2);
}

/* The top frame is an exception. A signal that comes as another returns shares its context. */
static void enter_handler(struct ledger *ledger, struct call_stack *stack,
                          const struct flow_event *event)
{
    if (!is_kernel(event->to))
        leave_restorer(ledger, stack);
    call_stack_push(ledger, stack, target_of(ledger, event), 0, FRAME_HANDLER | pinned(event));
}

/* The top frame is an exception, and flow resumes, but not where any frame said. */
static void resume_elsewhere(struct ledger *ledger, struct call_stack *stack,
                             const struct flow_event *event)
{
    leave_restorer(ledger, stack);
    call_stack_pop(ledger, stack);
    const struct frame *top = call_stack_top(stack);
    if (!top || top->function == event->to_function || !event->to_function)
        return;
    /* The level began in a signal handler, and this frame is its restorer. */
    if (!caller_of_top(stack) && !top->resume) {
        call_stack_pop(ledger, stack);
        return;
    }
    count_repair(ledger, stack);
    if (!land_in(ledger, stack, event->to_function))
        call_stack_begin_level(ledger, stack);
}

static void apply_exception_return(struct ledger *ledger, struct call_stack *stack,
                                   const struct flow_event *event)
{
    /* Linux serializes with an iret to the next instruction. */
    if (event->to == event->from + event->size && event->to_function &&
        event->to_function == event->from_function)
        return;
    if (event->to && resume_at(ledger, stack, event->to))
        return;
    size_t exception = innermost_exception(stack);
    if (exception == stack->frames.count) {
        call_stack_unwind(ledger, stack, call_stack_base(stack)); /* its entry was not traced */
    } else if (!event->to) {
        call_stack_unwind(ledger, stack, exception);
    } else {
        call_stack_unwind(ledger, stack, exception + 1);
        (event->flags & FLOW_TO_ENTRY ? enter_handler : resume_elsewhere)(ledger, stack, event);
    }
}

static bool follows_missing_code(const struct call_stack *stack)
{
    return stack->levels.count && vector_last(&stack->levels)->follows_missing_code;
}

/* The top level is empty, or has the frame that missing code returns to. */
static void arrive_from_missing_code(struct ledger *ledger, struct call_stack *stack,
                                     const struct flow_event *event)
{
    size_t index;
    if (unwind_find_resume(ledger, stack, event->to, &index))
        call_stack_return_from(ledger, stack, index);
    else if (event->flags & FLOW_TO_ENTRY)
        call_stack_push(ledger, stack, target_of(ledger, event), 0, FRAME_CALLED_BACK);
}

static void arrive_after_gap(struct ledger *ledger, struct call_stack *stack,
                             const struct flow_event *event)
{
    size_t index;
    bool lacks_code = stack->gap_cause == GAP_NO_CODE;
    /* If missing code has returned to its caller, nothing else can have changed below it. */
    if (lacks_code && unwind_find_resume(ledger, stack, event->to, &index) &&
        index >= call_stack_base(stack))
        call_stack_end_gap(ledger, stack);
    else
        call_stack_begin_level(ledger, stack);

    if (lacks_code)
        arrive_from_missing_code(ledger, stack, event);
    else
        resume_at(ledger, stack, event->to);
}

static bool is_program_entry(struct ledger *ledger, uint64_t address)
{
    const struct mapped_code *code = ledger_code_at(ledger, address);
    if (!code->image || !image_is_elf(image_file(code->image)))
        return false;
    struct cursor header = cursor_from(image_file(code->image), offsetof(Elf64_Ehdr, e_entry));
    enum machine machine = image_machine(code->image);
    uint64_t entry =
        cursor_number(&header, machine == MACHINE_X86 || machine == MACHINE_ARM ? 4 : 8);
    return (machine == MACHINE_ARM ? entry & ~UINT64_C(1) : entry) == address - code->bias;
}

/* The top frame is an exception, and flow arrives at some function's entry. That is a signal's
 * handler, unless the exception returned to code that was not traced. */
static bool has_returned_unseen(struct ledger *ledger, const struct call_stack *stack,
                                const struct flow_event *event)
{
    bool has_run = !stack->levels.count || stack->frames.count > call_stack_base(stack) + 2 ||
                   stack->instructions != vector_last(&stack->levels)->instructions;
    return stack->is_untraced && !is_kernel(event->to) &&
           (!has_run || is_program_entry(ledger, event->to));
}

static void arrive_in_exception(struct ledger *ledger, struct call_stack *stack,
                                const struct flow_event *event)
{
    const struct frame *caller = caller_of_top(stack);
    bool is_entry = event->flags & FLOW_TO_ENTRY;
    bool is_sigreturn = caller && caller->flags & FRAME_RESTORER;
    if ((is_sigreturn || !is_entry) && resume_at(ledger, stack, event->to))
        return;
    if ((is_sigreturn && stack->is_untraced && stack->frames.count == call_stack_base(stack) + 2) ||
        has_returned_unseen(ledger, stack, event)) {
        call_stack_unwind(ledger, stack, call_stack_base(stack));
        return;
    }
    /* A vector can be in the middle of a symbol; a signal handler cannot. */
    bool is_vector = is_kernel(event->to) ||
                     (!stack->is_untraced && !call_stack_holds(stack, event->to_function));
    if (is_entry || is_vector || !event->to_function)
        enter_handler(ledger, stack, event);
    else
        resume_elsewhere(ledger, stack, event);
}

/* Code outside the traced range has called back, or jumped back. */
static void come_back(struct ledger *ledger, struct call_stack *stack,
                      const struct flow_event *event)
{
    const struct frame *top = call_stack_top(stack), *caller = caller_of_top(stack);
    bool is_entry = event->flags & FLOW_TO_ENTRY;
    /* What looked like a signal handler has returned, and the interrupted code has not resumed. */
    if (top->flags & FRAME_RESTORER && caller && caller->flags & FRAME_EXCEPTION) {
        call_stack_unwind(ledger, stack, stack->frames.count - 2);
        if (!(top = call_stack_top(stack)))
            return;
    }
    if (!is_entry && land_in(ledger, stack, event->to_function))
        return;
    /* With no symbols, this may still be the top frame's code, unless that has none. */
    if (!event->to_function && functions_get(ledger->timeline->functions, top->function)->image)
        return;
    /* A callback that ended with a tail call out of the range has returned unseen. */
    if (top->flags & FRAME_CALLED_BACK)
        call_stack_pop(ledger, stack);
    bool is_call = is_entry || !event->to_function;
    call_stack_push(ledger, stack, target_of(ledger, event), 0,
                    FRAME_CALLED_BACK | pinned(event) | (is_call ? 0 : FRAME_RESUMED));
}

static void apply_arrival(struct ledger *ledger, struct call_stack *stack,
                          const struct flow_event *event)
{
    const struct frame *top = call_stack_top(stack);
    bool was_off = stack->is_off, is_entry = event->flags & FLOW_TO_ENTRY;
    stack->is_off = false;
    if (stack->gap) {
        arrive_after_gap(ledger, stack, event);
    } else if (!top && was_off && follows_missing_code(stack)) {
        arrive_from_missing_code(ledger, stack, event);
    } else if (!top) {
        resume_at(ledger, stack, event->to);
    } else if (!was_off) {
        /* A new span goes on where the last one stopped. */
        if (event->to_function && top->function != event->to_function &&
            !land_in(ledger, stack, event->to_function))
            replace_top(ledger, stack, event, is_entry ? 0 : FRAME_RESUMED);
    } else if (resumes_at(top, event->to)) {
        call_stack_pop(ledger, stack);
    } else if (top->flags & FRAME_EXCEPTION) {
        arrive_in_exception(ledger, stack, event);
    } else if (!resume_at(ledger, stack, event->to)) {
        come_back(ledger, stack, event);
    }
}

/* An exception in missing code returns there, unseen, so its frame ends with the trace. */
static void apply_off(struct ledger *ledger, struct call_stack *stack)
{
    const struct frame *top = call_stack_top(stack);
    if (top && top->flags & FRAME_EXCEPTION && !caller_of_top(stack) && follows_missing_code(stack))
        call_stack_pop(ledger, stack);
    stack->is_off = stack->is_untraced = true;
}

/* Puts the stack back as it was. The arrival that follows names the function. */
static void abort_transaction(struct ledger *ledger, struct call_stack *stack)
{
    const struct saved_frames *saved = stack->transaction;
    if (saved->first < call_stack_base(stack))
        return;
    size_t kept = 0;
    for (; kept < saved->frames.count && saved->first + kept < stack->frames.count; kept++) {
        const struct frame *now = &stack->frames.items[saved->first + kept];
        const struct frame *then = &saved->frames.items[kept];
        if (now->function != then->function || now->resume != then->resume)
            break;
    }
    call_stack_unwind(ledger, stack, saved->first + kept);
    call_stack_restore(ledger, stack, saved, kept, saved->frames.count);
}

static void apply_transaction(struct ledger *ledger, struct call_stack *stack,
                              const struct flow_event *event)
{
    if (event->detail == TRANSACTION_ABORT && stack->transaction)
        abort_transaction(ledger, stack);
    call_stack_end_transaction(stack);
    if (event->detail != TRANSACTION_BEGIN)
        return;
    size_t depth = stack->frames.count, known = depth - call_stack_base(stack);
    stack->transaction = xmalloc(sizeof *stack->transaction);
    *stack->transaction = call_stack_save(stack, depth - LESSER(known, MAX_TRANSACTION_RETURNS));
}

void unwind_apply(struct ledger *ledger, struct call_stack *stack, const struct flow_event *event)
{
    /* Flow that goes on with no arrival, as when a model has changed stacks, ends a gap too. */
    if (stack->gap && (event->kind < FLOW_ON || event->kind == FLOW_TRANSACTION))
        call_stack_begin_level(ledger, stack);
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
        call_stack_push(ledger, stack, event->to_function, event->from, FRAME_EXCEPTION);
        stack->is_off = true;
        stack->is_untraced = false;
        break;
    case FLOW_EXCEPTION_RETURN:
    case FLOW_ON:
        (event->kind == FLOW_ON ? apply_arrival : apply_exception_return)(ledger, stack, event);
        if (event->to && !call_stack_top(stack))
            reveal(ledger, stack, event);
        break;
    case FLOW_OFF:
        apply_off(ledger, stack);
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
