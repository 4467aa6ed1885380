#include "reconstruct/native/native.h"

#include "base/memory.h"
#include "reconstruct/native/coroutines.h"
#include "reconstruct/native/jumps.h"
#include "reconstruct/native/retpoline.h"
#include "reconstruct/stacks/unwind.h"

enum {
    /* A stack that only may be a coroutine's is not worth a longer copy. */
    MAX_DOUBTFUL_DEPTH = 1024,
};

struct native {
    struct ledger *ledger;
    struct native_roles roles;
    struct coming_returns returns;
    struct jumps jumps;
    struct coroutines coroutines;
    struct contexts forked; /* by thread */
    struct map pads;        /* by image */
    struct map swapping;    /* by thread: the serial of the stack that its swapcontext has saved */
};

struct native *native_new(struct ledger *ledger, struct threads *threads)
{
    struct native *native = xcalloc(1, sizeof *native);
    native->ledger = native->roles.ledger = ledger;
    coming_returns_init(&native->returns, threads, &native->roles);
    jumps_init(&native->jumps, threads, &native->roles, &native->returns);
    native->coroutines = (struct coroutines){.roles = &native->roles, .returns = &native->returns};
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
    map_free(&native->swapping);
    coroutines_release(&native->coroutines);
    contexts_free(&native->forked);
    coming_returns_release(&native->returns);
    jumps_release(&native->jumps);
    native_roles_release(&native->roles);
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

/* Whether flow came to the stack at its lowest frame's entry, so that no caller is to be expected.
 */
static bool is_new_stack(const struct call_stack *stack)
{
    return call_stack_top(stack) && !call_stack_base(stack) && !stack->has_lost &&
           !(stack->frames.items[0].flags & FRAME_UNSEEN);
}

/* The exception tables say which call a catch or a cleanup serves, so recursion cannot mislead. */
static bool land_on_pad(struct native *native, struct flow_thread *thread,
                        const struct flow_event *event)
{
    struct call_stack *stack = thread->stack;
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
    /* Boost.Context ends a coroutine by having a function on top of its stack throw. */
    struct coroutine_search search = {
        .resumption = RESUME_UNWINDING, .event = event, .pads = pads, .bias = code.bias};
    if (is_new_stack(stack) && coroutines_find(&native->coroutines, thread, &search))
        coroutines_resume(&native->coroutines, thread, &search, false);
    else
        land_below(native->ledger, stack, event);
    return true;
}

/* Takes the stack that `search` found, or else one that is new or was never seen. */
static void switch_stacks(struct native *native, struct flow_thread *thread,
                          const struct coroutine_search *search, bool saves)
{
    coroutines_resume(&native->coroutines, thread, search, saves);
    if (!call_stack_top(thread->stack))
        land_below(native->ledger, thread->stack, search->event);
}

static bool land_in_call(struct native *native, struct flow_thread *thread,
                         const struct flow_event *event, enum stack_move move)
{
    struct call_stack *stack = thread->stack;
    size_t depth = jumps_choose_call(&native->jumps, thread, event, move);
    if (!depth)
        return false;
    /* A coroutine that was started by a call on a new stack yields to frames that seem its own. */
    if (move && stack->frames.count <= MAX_DOUBTFUL_DEPTH &&
        jumps_is_yielding(&native->jumps, stack, depth))
        coroutines_put_aside(&native->coroutines, thread);
    call_stack_unwind(native->ledger, stack, depth);
    stack->frames.items[depth - 1].flags |= FRAME_LANDED;
    return true;
}

/* Returns false if the stack goes on as it was: the code only seemed to swap, or had no other. */
static bool take_swap(struct native *native, struct flow_thread *thread,
                      const struct flow_event *event)
{
    struct context *own = coroutines_put_aside(&native->coroutines, thread);
    struct coroutine_search search = {.contexts.own = own->serial,
                                      .resumption = event->flags & FLOW_TO_ENTRY ? RESUME_ON_TOP
                                                                                 : RESUME_SWAP,
                                      .event = event};
    if (coroutines_find(&native->coroutines, thread, &search) && search.contexts.found == own) {
        contexts_remove(&native->coroutines.waiting, own);
        return false;
    }
    /* A function that jumps down its stack may have had other reasons to read the stack pointer. */
    const struct frame *top = call_stack_top(thread->stack);
    if (!search.contexts.shapes && !(event->flags & FLOW_TO_ENTRY) && top->resume != event->to &&
        top->function != event->to_function && land_in_call(native, thread, event, STACK_KEPT))
        contexts_remove(&native->coroutines.waiting, own);
    else
        switch_stacks(native, thread, &search, false);
    return true;
}

/* Lands on the thread's present stack, if that has a place for it. */
static bool land_here(struct native *native, struct flow_thread *thread,
                      const struct flow_event *event)
{
    size_t index;
    if (land_in_call(native, thread, event, STACK_LOADED))
        return true;
    if (event->to_function || !unwind_find_resume(native->ledger, thread->stack, event->to, &index))
        return false;
    call_stack_unwind(native->ledger, thread->stack, index);
    return true;
}

/* Flow gives up its stack pointer, for one further down or on another stack. `saved` is the serial
 * of the old stack, if it has been put aside already. */
static void take_long_jump(struct native *native, struct flow_thread *thread,
                           const struct flow_event *event, uint64_t saved)
{
    struct call_stack *stack = thread->stack;
    struct coroutines *coroutines = &native->coroutines;
    unsigned point = jumps_point_at(&native->jumps, event->to);
    struct coroutine_search search = {.contexts.own = saved,
                                      .resumption = point ? RESUME_YIELD : RESUME_CALL,
                                      .event = event,
                                      .point = point};
    call_stack_top(stack)->flags |= FRAME_JUMPED;
    bool is_found = coroutines_find(coroutines, thread, &search);
    bool is_switch =
        is_found || event->flags & FLOW_TO_ENTRY || (!point && (saved || search.contexts.shapes));
    if (!is_switch && land_here(native, thread, event))
        return;
    /* Unless the whole stack is known, the landing may be in a frame under those that are. */
    bool is_elsewhere = is_new_stack(stack) || (point && !stack->has_lost) ||
                        jumps_is_yielding(&native->jumps, stack, 0);
    if (!is_switch && is_elsewhere && !search.contexts.shapes) {
        search.resumption = RESUME_ANY_CALL;
        coroutines_find(coroutines, thread, &search);
    }
    if ((is_switch || is_elsewhere) && stack == &thread->own)
        switch_stacks(native, thread, &search, !saved);
    else
        land_below(native->ledger, stack, event);
}

/* A return fits no call, and no instruction says why. Code that copies stacks, as greenlet's does,
 * may have switched them some returns ago. */
static bool notice_late_switch(struct native *native, struct flow_thread *thread,
                               const struct flow_event *event)
{
    const struct call_stack *stack = thread->stack;
    const struct frame *top = call_stack_top(stack);
    const struct image *image =
        functions_get(native->ledger->timeline->functions, top->function)->image;
    if (!top->resume || top->flags & (FRAME_HANDLER | FRAME_CALLED_BACK) || stack->has_lost ||
        stack->frames.count > MAX_DOUBTFUL_DEPTH || thread->id >= FLOW_CORE_THREAD ||
        event->to >> 63 || !image || image_go(image))
        return false;
    struct coroutine_search search = {.resumption = RESUME_SAME_FRAME, .event = event};
    if (!coroutines_find(&native->coroutines, thread, &search)) {
        coroutines_put_aside(&native->coroutines, thread);
        return false;
    }
    switch_stacks(native, thread, &search, true);
    return true;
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
    bool is_own = stack == &thread->own, is_entry = event->flags & FLOW_TO_ENTRY;
    if (role >= NATIVE_SWAP_CONTEXT && top->flags & FRAME_PINNED && is_own) {
        /* On arm64, a saved context resumes inside swapcontext, whose return then says which. */
        bool is_early = native_role_of(&native->roles, event->to_function) == NATIVE_SWAP_CONTEXT;
        if (is_early)
            return false;
        uint64_t saved = map_get(&native->swapping, thread->id, 0);
        map_set(&native->swapping, thread->id, 0, 0);
        take_long_jump(native, thread, event, saved);
        return true;
    }
    bool fits = top->resume == event->to;
    enum stack_move move = native_stack_move(&native->roles, event);
    if (move == STACK_SWAPPED && is_own)
        return take_swap(native, thread, event);
    if (event->kind == FLOW_BRANCH && !move)
        return false;
    /* The instruction after a call of the unwinder can be a pad for an outer frame. */
    if ((is_entry && !(move && is_own)) ||
        (fits && role != NATIVE_UNWINDER && event->kind != FLOW_BRANCH))
        return false;
    if (!is_entry && land_on_pad(native, thread, event))
        return true;
    if (fits && event->kind != FLOW_BRANCH)
        return false;
    if (move || native_long_jump_frames(&native->roles, &stack->frames)) {
        take_long_jump(native, thread, event, 0);
        return true;
    }
    if (event->kind == FLOW_RETURN)
        return notice_late_switch(native, thread, event);
    size_t index;
    return !unwind_find_resume(native->ledger, stack, event->to, &index) &&
           land_in_call(native, thread, event, STACK_KEPT);
}

/* The top frame has just been entered, and is pinned. */
static void notice_entry(struct native *native, struct flow_thread *thread)
{
    struct call_stack *stack = thread->stack;
    struct frame *top = call_stack_top(stack);
    enum native_role role = top ? native_role_of(&native->roles, top->function) : NATIVE_PLAIN;
    if (role == NATIVE_SET_JUMP) {
        jumps_set_point(&native->jumps, stack);
    } else if (role == NATIVE_SWAP_CONTEXT) {
        const struct context *context = coroutines_put_aside(&native->coroutines, thread);
        map_set(&native->swapping, thread->id, 0, context ? context->serial : 0);
    } else if (role == NATIVE_FORK) {
        contexts_add(&native->forked, call_stack_save(stack, call_stack_base(stack)),
                     native->ledger->now, thread->id);
    }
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
    case FLOW_BRANCH:
        return event->flags & FLOW_INDIRECT && event->flags & FLOW_PINNED &&
               leave(native, thread, event);
    case FLOW_ON:
        /* The unwinder's code is missing. */
        return stack->gap && stack->gap_cause == GAP_NO_CODE &&
               !unwind_find_resume(native->ledger, stack, event->to, &index) &&
               land_on_pad(native, thread, event);
    default:
        return false;
    }
}

void native_apply(struct native *native, struct flow_thread *thread, const struct flow_event *event)
{
    struct call_stack *stack = thread->stack;
    const struct frame *top = event->kind == FLOW_RETURN ? call_stack_top(stack) : NULL;
    if (top && top->resume == event->to && !(top->flags & (FRAME_PINNED | FRAME_RETPOLINE)) &&
        !(event->flags & FLOW_PINNED) && !stack->gap) {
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
    coroutines_take_stack(native->ledger, thread->stack, &context->stack,
                          context->stack.frames.count);
    contexts_remove(&native->forked, context);
    return true;
}
