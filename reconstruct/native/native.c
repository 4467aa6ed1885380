#include "reconstruct/native/native.h"

#include "base/memory.h"
#include "image/landing_pads.h"
#include "reconstruct/native/contexts.h"
#include "reconstruct/native/retpoline.h"
#include "reconstruct/unwind.h"

enum {
    MAX_CANDIDATES = 1024,
    LONG_JUMP_DEPTH = 3, /* longjmp leaves the jump itself to a helper */
};

struct native {
    struct ledger *ledger;
    struct native_roles roles;
    struct coming_returns returns;
    struct contexts swapped; /* by process and return address */
    struct contexts forked;  /* by thread and function */
    struct map pads;         /* by image */
};

struct native *native_new(struct ledger *ledger, struct threads *threads)
{
    struct native *native = xcalloc(1, sizeof *native);
    native->ledger = ledger;
    native->roles.functions = ledger->timeline->functions;
    coming_returns_init(&native->returns, ledger, threads, &native->roles);
    return native;
}

void native_free(struct native *native)
{
    for (size_t i = 0; i < native->pads.capacity; i++) {
        const struct map_entry *entry = &native->pads.entries[i];
        if (entry->value)
            landing_pads_free(map_get_pointer(&native->pads, entry->key, 0));
    }
    map_free(&native->pads);
    contexts_free(&native->swapped);
    contexts_free(&native->forked);
    coming_returns_release(&native->returns);
    vector_free(&native->roles.by_function);
    free(native);
}

void native_declare(const struct image *image, struct watch_list *list)
{
    native_roles_declare(image, list);
}

static const struct landing_pads *pads_of(struct native *native, const struct image *image)
{
    struct landing_pads *pads = map_get_pointer(&native->pads, (uintptr_t)image, 0);
    if (!pads) {
        pads = landing_pads_read(image);
        map_set_pointer(&native->pads, (uintptr_t)image, 0, pads);
    }
    return pads;
}

/* Flow lands in a function that was open before the top level began. */
static void land_below(struct ledger *ledger, struct call_stack *stack,
                       const struct flow_event *event)
{
    call_stack_unwind(ledger, stack, call_stack_base(stack));
    unwind_apply(ledger, stack,
                 &(struct flow_event){.kind = FLOW_ON,
                                      .to = event->to,
                                      .to_function = event->to_function,
                                      .flags = event->flags & FLOW_TO_ENTRY});
}

/* The exception tables say which call a catch or a cleanup serves, so recursion cannot mislead. */
static bool land_on_pad(struct native *native, struct call_stack *stack,
                        const struct flow_event *event)
{
    const struct mapped_code code = *ledger_code_at(native->ledger, event->to);
    const struct landing_pads *pads = code.image ? pads_of(native, code.image) : NULL;
    uint64_t pad = event->to - code.bias;
    if (!pads || !landing_pads_has(pads, pad))
        return false;
    if (stack->gap)
        call_stack_begin_level(native->ledger, stack);
    stack->is_off = false;
    for (size_t i = stack->frames.count; i-- > call_stack_search_floor(stack);) {
        const struct frame *frame = &stack->frames.items[i];
        uint64_t call = frame->resume - !(frame->flags & FRAME_EXCEPTION);
        if (frame->resume && landing_pads_covers(pads, pad, call - code.bias)) {
            call_stack_unwind(native->ledger, stack, i);
            return true;
        }
    }
    land_below(native->ledger, stack, event);
    return true;
}

/* The depth of the call of `function` that a jump lands in, among frames with `flags`; or 0. */
static size_t choose_call(struct native *native, const struct flow_thread *thread,
                          uint32_t function, unsigned flags)
{
    const struct call_stack *stack = thread->stack;
    const struct frame *frames = stack->frames.items;
    size_t floor = GREATER(call_stack_search_floor(stack), flags ? 0 : call_stack_base(stack));
    size_t innermost = 0, tried = 0;
    for (size_t depth = stack->frames.count; depth > floor && tried < MAX_CANDIDATES; depth--) {
        if (frames[depth - 1].function != function || (frames[depth - 1].flags & flags) != flags)
            continue;
        if (!tried++) {
            innermost = depth;
            continue;
        }
        if (tried == 2 && coming_returns_fit(&native->returns, frames, innermost))
            break;
        if (coming_returns_fit(&native->returns, frames, depth))
            return depth;
    }
    return innermost;
}

/* Lands in a call of the target that has called setjmp or, failing that, in any. */
static bool land_in_call(struct native *native, struct flow_thread *thread,
                         const struct flow_event *event)
{
    if (!event->to_function)
        return false;
    size_t depth = choose_call(native, thread, event->to_function, FRAME_SET_JUMP);
    if (!depth)
        depth = choose_call(native, thread, event->to_function, 0);
    if (depth)
        call_stack_unwind(native->ledger, thread->stack, depth);
    return depth != 0;
}

static bool is_in_long_jump(struct native *native, const struct call_stack *stack)
{
    size_t count = stack->frames.count;
    for (size_t i = count; i-- > call_stack_base(stack) && count - i <= LONG_JUMP_DEPTH;)
        if (native_role_of(&native->roles, stack->frames.items[i].function) == NATIVE_LONG_JUMP)
            return true;
    return false;
}

/* Replaces the thread's stack with the first `depth` frames of `context`, which may be NULL. */
static void take_stack(struct ledger *ledger, struct call_stack *stack,
                       const struct context *context, size_t depth)
{
    call_stack_finish(ledger, stack);
    call_stack_begin_level(ledger, stack);
    stack->is_off = false;
    if (context)
        call_stack_restore(ledger, stack, &context->stack, 0, depth);
}

/* Flow leaves swapcontext or setcontext: for a saved stack, for a getcontext, or for a new one. */
static void switch_context(struct native *native, struct flow_thread *thread,
                           const struct flow_event *event)
{
    struct context *context =
        contexts_find_resumed(&native->swapped, (uint32_t)thread->pid, event->to, &native->returns);
    if (!context && !(event->flags & FLOW_TO_ENTRY) && land_in_call(native, thread, event))
        return;
    take_stack(native->ledger, thread->stack, context,
               context ? context->stack.frames.count - 1 : 0);
    if (context)
        contexts_remove(&native->swapped, context);
    if (!call_stack_top(thread->stack))
        land_below(native->ledger, thread->stack, event);
}

/* Takes a return or an indirect jump, if it is one that leaves frames without returning. */
static bool leave(struct native *native, struct flow_thread *thread, const struct flow_event *event)
{
    struct call_stack *stack = thread->stack;
    const struct frame *top = call_stack_top(stack);
    if (!top || !event->to || stack->gap)
        return false;
    enum native_role role = native_role_of(&native->roles, top->function);
    /* A goroutine's stack is not ours to put aside. */
    if (role >= NATIVE_SWAP_CONTEXT && top->flags & FRAME_PINNED && stack == &thread->own) {
        /* On arm64, a saved context resumes inside swapcontext, whose return then says which. */
        bool is_early = native_role_of(&native->roles, event->to_function) == NATIVE_SWAP_CONTEXT;
        if (!is_early)
            switch_context(native, thread, event);
        return !is_early;
    }
    /* The instruction after a call of the unwinder can be a pad for an outer frame. */
    if (event->flags & FLOW_TO_ENTRY || (top->resume == event->to && role != NATIVE_UNWINDER))
        return false;
    if (land_on_pad(native, stack, event))
        return true;
    size_t index;
    if (is_in_long_jump(native, stack)) {
        if (!land_in_call(native, thread, event))
            land_below(native->ledger, stack, event);
        return true;
    }
    return event->kind == FLOW_JUMP &&
           !unwind_find_resume(native->ledger, stack, event->to, &index) &&
           land_in_call(native, thread, event);
}

/* The top frame has just been entered, and is pinned. */
static void notice_entry(struct native *native, struct flow_thread *thread)
{
    struct call_stack *stack = thread->stack;
    struct frame *top = call_stack_top(stack);
    enum native_role role = top ? native_role_of(&native->roles, top->function) : NATIVE_PLAIN;
    uint64_t now = native->ledger->now;
    if (role == NATIVE_SET_JUMP && stack->frames.count > call_stack_base(stack) + 1)
        top[-1].flags |= FRAME_SET_JUMP;
    else if (role == NATIVE_SWAP_CONTEXT && stack == &thread->own)
        contexts_add(&native->swapped, stack, now, (uint32_t)thread->pid, top->resume);
    else if (role == NATIVE_FORK)
        contexts_add(&native->forked, stack, now, thread->id, top->function);
}

static bool call_retpoline(struct ledger *ledger, struct call_stack *stack,
                           const struct flow_event *call)
{
    struct frame *top = call_stack_top(stack);
    enum retpoline_part part =
        top && !stack->gap ? retpoline_part_of(ledger, call) : RETPOLINE_NONE;
    if (part == RETPOLINE_ENTRY)
        call_stack_push(ledger, stack,
                        functions_of_name(ledger->timeline->functions, "[retpoline]"),
                        call->from + call->size, 0);
    else if (part == RETPOLINE_JUMP)
        top->flags |= FRAME_RETPOLINE;
    return part != RETPOLINE_NONE;
}

static bool leave_retpoline(struct ledger *ledger, struct call_stack *stack,
                            const struct flow_event *event)
{
    struct frame *top = call_stack_top(stack);
    if (!top || !(top->flags & FRAME_RETPOLINE))
        return false;
    top->flags &= ~FRAME_RETPOLINE;
    struct flow_event jump = *event;
    jump.kind = FLOW_JUMP;
    jump.flags &= ~FLOW_INDIRECT;
    unwind_apply(ledger, stack, &jump);
    return true;
}

/* Returns whether the event was one of those that this file is about. */
static bool apply_unusual(struct native *native, struct flow_thread *thread,
                          const struct flow_event *event)
{
    struct call_stack *stack = thread->stack;
    size_t index;
    switch (event->kind) {
    case FLOW_CALL:
        return !(event->flags & FLOW_TO_ENTRY) && call_retpoline(native->ledger, stack, event);
    case FLOW_RETURN:
        return leave_retpoline(native->ledger, stack, event) || leave(native, thread, event);
    case FLOW_JUMP:
        return event->flags & FLOW_INDIRECT && leave(native, thread, event);
    case FLOW_ON:
        /* The unwinder's code is missing. */
        return stack->gap && stack->gap_cause == GAP_NO_CODE &&
               !unwind_find_resume(native->ledger, stack, event->to, &index) &&
               land_on_pad(native, stack, event);
    default:
        return false;
    }
}

void native_apply(struct native *native, struct flow_thread *thread, const struct flow_event *event)
{
    struct call_stack *stack = thread->stack;
    const struct frame *top = event->kind == FLOW_RETURN ? call_stack_top(stack) : NULL;
    if (top && top->resume == event->to && !(top->flags & (FRAME_PINNED | FRAME_RETPOLINE)) &&
        !stack->gap) {
        call_stack_pop(native->ledger, stack);
        return;
    }
    coming_returns_follow(&native->returns, thread);
    native->ledger->witness = &native->returns.witness;
    if (!apply_unusual(native, thread, event))
        unwind_apply(native->ledger, stack, event);
    native->ledger->witness = NULL;
    if (event->flags & FLOW_PINNED && event->flags & FLOW_TO_ENTRY && event->kind <= FLOW_JUMP)
        notice_entry(native, thread);
}

bool native_inherit(struct native *native, struct flow_thread *thread,
                    const struct flow_event *arrival)
{
    const struct recording *recording = native->ledger->timeline->recording;
    uint64_t birth;
    if (thread->id != (uint32_t)thread->pid ||
        !recording_thread_birth(recording, thread->pid, &birth))
        return false;
    uint32_t parent = (uint32_t)recording_thread_parent(recording, thread->pid);
    struct context *context =
        contexts_find_last(&native->forked, parent, arrival->to_function, birth);
    if (!context)
        return false;
    take_stack(native->ledger, thread->stack, context, context->stack.frames.count);
    contexts_remove(&native->forked, context);
    return true;
}
