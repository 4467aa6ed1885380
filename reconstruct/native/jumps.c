#include "reconstruct/native/jumps.h"

#include "base/memory.h"
#include "image/dwarf/cfi.h"

enum {
    MAX_CANDIDATES = 1024,
    MAX_YIELD_CALLS = 2, /* from a coroutine's setjmp to its scheduler's longjmp */
    /* Calls, each made by the handler of the last, that are believed with no return to show them.
     */
    MAX_UNPROVEN_CALLS = 16,
};

enum verdict {
    VERDICT_RECURSION,
    VERDICT_LOOP,
    VERDICT_GUESSED_LOOP,
    VERDICTS,
};

/* The calls that a jump may land in. */
struct candidates {
    const struct frame *frames;
    size_t floor;
    uint32_t function;
    unsigned flags; /* that they must have */
};

void jumps_init(struct jumps *jumps, struct threads *threads, struct native_roles *roles,
                struct coming_returns *returns)
{
    *jumps = (struct jumps){
        .roles = roles, .returns = returns, .preview = {.threads = threads, .roles = roles}};
}

void jumps_release(struct jumps *jumps)
{
    for (size_t i = 0; i < jumps->tables.capacity; i++)
        if (jumps->tables.entries[i].value)
            cfi_table_free(map_get_pointer(&jumps->tables, jumps->tables.entries[i].key, 0));
    map_free(&jumps->tables);
    map_free(&jumps->points);
    map_free(&jumps->point_counts);
    map_free(&jumps->verdicts);
    preview_release(&jumps->preview);
}

unsigned jumps_point_at(struct jumps *jumps, uint64_t address)
{
    if (!jumps->points.count)
        return 0;
    const struct mapped_code *code = ledger_code_at(jumps->roles->ledger, address);
    return (unsigned)map_get(&jumps->points, (uintptr_t)code->image, address - code->bias);
}

void jumps_set_point(struct jumps *jumps, struct call_stack *stack)
{
    struct frame *top = call_stack_top(stack);
    if (stack->frames.count < call_stack_base(stack) + 2 || !top->resume)
        return;
    struct frame *caller = top - 1;
    unsigned point = jumps_point_at(jumps, top->resume);
    if (!point) {
        uint64_t count = map_get(&jumps->point_counts, caller->function, 0);
        map_set(&jumps->point_counts, caller->function, 0, count + 1);
        point = (unsigned)FRAME_FIRST_JUMP_POINT << count % FRAME_JUMP_POINT_COUNT;
        const struct mapped_code *code = ledger_code_at(jumps->roles->ledger, top->resume);
        map_set(&jumps->points, (uintptr_t)code->image, top->resume - code->bias, point);
    }
    caller->flags = (caller->flags & ~FRAME_LANDED) | point;
}

/* The depth of the frame that asked for the jump which the last of `frames` makes. */
static size_t depth_of_jumper(struct jumps *jumps, const struct frame_list *frames)
{
    size_t helpers = native_long_jump_frames(jumps->roles, frames);
    return frames->count - GREATER(helpers, 1);
}

bool jumps_is_yielding(struct jumps *jumps, const struct call_stack *stack, size_t floor)
{
    size_t depth = depth_of_jumper(jumps, &stack->frames);
    unsigned flags =
        depth > GREATER(floor, call_stack_base(stack)) ? stack->frames.items[depth - 1].flags : 0;
    return flags & FRAME_JUMP_POINTS && !(flags & FRAME_LANDED);
}

/* A handler may rethrow through a helper, but so may a protected call throw through one. */
static bool passes_on(struct jumps *jumps, const struct frame_list *frames, size_t depth)
{
    size_t jumper = depth_of_jumper(jumps, frames);
    return depth == jumper ||
           (depth + 1 == jumper && frames->items[depth - 1].flags & FRAME_LANDED);
}

/* The depth of the next candidate under `depth`, or 0. */
static size_t next_call(const struct candidates *candidates, size_t depth)
{
    while (--depth > candidates->floor) {
        const struct frame *frame = &candidates->frames[depth - 1];
        if (frame->function == candidates->function &&
            (frame->flags & candidates->flags) == candidates->flags)
            return depth;
    }
    return 0;
}

static uint64_t frame_size_at(struct jumps *jumps, uint64_t address)
{
    const struct mapped_code *code = ledger_code_at(jumps->roles->ledger, address);
    if (!code->image)
        return 0;
    struct cfi_table *table = map_get_pointer(&jumps->tables, (uintptr_t)code->image, 0);
    if (!table) {
        table = cfi_table_new(code->image);
        map_set_pointer(&jumps->tables, (uintptr_t)code->image, 0, table);
    }
    const struct cfi_rule *rule = cfi_rule_at(table, address - code->bias);
    return rule ? cfi_rule_frame_size(table, rule) : 0;
}

/* On x86, a call's arguments enlarge a frame too, but only a handler's address is popped. */
static bool may_pop_target(struct jumps *jumps, const struct flow_event *event)
{
    enum {
        POP = 0x58,
        POP_MASK = 0xf8
    };
    const struct mapped_code *code = ledger_code_at(jumps->roles->ledger, event->from);
    if (!code->image || image_machine(code->image) != MACHINE_X86_64 || event->kind == FLOW_RETURN)
        return true;
    struct cursor before = image_bytes_at(code->image, event->from - code->bias - 1);
    return (cursor_u8(&before) & POP_MASK) == POP;
}

/* The innermost candidate whose frame is larger now than it is at the landing, or 0. */
static size_t find_pushed_handler(struct jumps *jumps, const struct candidates *candidates,
                                  const struct frame_list *frames, const struct flow_event *event)
{
    uint64_t size = may_pop_target(jumps, event) ? frame_size_at(jumps, event->to) : 0;
    for (size_t depth = frames->count + 1; size && (depth = next_call(candidates, depth));) {
        uint64_t place = depth == frames->count ? event->from : frames->items[depth].resume - 1;
        if (frame_size_at(jumps, place) > size)
            return depth;
    }
    return 0;
}

/* Previews up to the next jump to the landing's address. Other jumps, and that one, are taken to
 * land in the innermost call that can have them. `*calls` gets those of the landing's function that
 * were open. */
static enum preview_stop preview_landing(struct jumps *jumps, const struct flow_event *landing,
                                         size_t *calls, size_t *fewest)
{
    struct preview *preview = &jumps->preview;
    for (*fewest = preview->calls.count;;) {
        enum preview_stop stop = preview_next(preview);
        *fewest = LESSER(*fewest, preview->fewest_calls);
        if (stop != PREVIEW_JUMP)
            return stop;
        struct frame_list *open = &preview->calls;
        struct candidates candidates = {open->items, 0, preview->event->to_function, 0};
        bool is_same = preview->event->to == landing->to;
        size_t depth = next_call(&candidates, open->count + 1);
        if (!depth && !is_same)
            return PREVIEW_END;
        for (size_t i = depth; calls && is_same && i; i = next_call(&candidates, i))
            ++*calls;
        if (depth && passes_on(jumps, open, depth))
            depth = next_call(&candidates, depth);
        if (depth)
            open->items[depth - 1].flags |= FRAME_LANDED;
        open->count = depth;
        if (is_same)
            return stop;
        *fewest = LESSER(*fewest, depth);
    }
}

/* The preview has landed in a new call. It goes on until that has ended, or cannot have. `*count`
 * gets the jumps that the verdict holds for. */
static enum verdict judge_landings(struct jumps *jumps, const struct flow_event *landing,
                                   size_t believed, uint64_t *count)
{
    const struct frame_list *open = &jumps->preview.calls;
    size_t first = open->count, last = first, fewest, unproven = 0;
    enum preview_stop stop;
    for (*count = 1; (stop = preview_landing(jumps, landing, NULL, &fewest)) == PREVIEW_JUMP &&
                     LESSER(fewest, open->count) >= first;
         ++*count)
        last = open->count;
    if (stop == PREVIEW_JUMP || fewest < first)
        return VERDICT_RECURSION;
    if (stop == PREVIEW_MISFIT && open->count <= last)
        return VERDICT_LOOP;
    VECTOR_EACH (call, open)
        unproven += call->function == landing->to_function && call->flags & FRAME_LANDED;
    return fewest == last && unproven > believed ? VERDICT_GUESSED_LOOP : VERDICT_RECURSION;
}

/* If the jump is one of a loop, the depth of the call that they all land in; or else 0. */
static size_t find_looping_call(struct jumps *jumps, const struct flow_thread *thread,
                                const struct flow_event *event, const struct candidates *candidates,
                                size_t depth)
{
    size_t calls = 0, fewest;
    uint64_t known = map_get(&jumps->verdicts, thread->id, event->to), count = known / VERDICTS;
    preview_begin(&jumps->preview, thread);
    enum preview_stop stop = preview_landing(jumps, event, &calls, &fewest);
    if (stop == PREVIEW_END && count && known % VERDICTS == VERDICT_GUESSED_LOOP) {
        while (depth && !(candidates->frames[depth - 1].flags & FRAME_LANDED))
            depth = next_call(candidates, depth);
        jumps->roles->ledger->totals->repairs += depth != 0;
        return depth;
    }
    if (stop != PREVIEW_JUMP || !jumps->preview.calls.count)
        return 0;
    /* The call that will lead to the next jump must have led to this one. */
    struct candidates any = {candidates->frames, candidates->floor, candidates->function, 0};
    while (calls-- && depth)
        depth = next_call(&any, depth);
    if (!depth || next_call(candidates, depth + 1) != depth ||
        candidates->frames[depth].resume != jumps->preview.calls.items[0].resume)
        return 0;

    /* Judging each jump of a long series anew would be quadratic. */
    enum verdict verdict = known % VERDICTS;
    if (count <= 1) {
        bool was_guessed = count && verdict == VERDICT_GUESSED_LOOP;
        verdict = judge_landings(jumps, event, was_guessed ? 0 : MAX_UNPROVEN_CALLS, &count);
        map_set(&jumps->verdicts, thread->id, event->to, (count + 1) * VERDICTS + verdict);
    }
    jumps->roles->ledger->totals->repairs += verdict == VERDICT_GUESSED_LOOP;
    return verdict == VERDICT_RECURSION ? 0 : depth;
}

static void spend_verdict(struct jumps *jumps, const struct flow_thread *thread, uint64_t landing)
{
    uint64_t known = map_get(&jumps->verdicts, thread->id, landing);
    if (known)
        map_set(&jumps->verdicts, thread->id, landing, known < 2 * VERDICTS ? 0 : known - VERDICTS);
}

static size_t choose_among(struct jumps *jumps, const struct flow_thread *thread,
                           const struct flow_event *event, const struct candidates *candidates,
                           bool may_be_pushed)
{
    const struct frame_list *frames = &thread->stack->frames;
    size_t innermost = next_call(candidates, frames->count + 1);
    size_t second = innermost ? next_call(candidates, innermost) : 0, depth;
    if (!second)
        return innermost;
    if (may_be_pushed && (depth = find_pushed_handler(jumps, candidates, frames, event)))
        return depth;
    bool is_passed_on = passes_on(jumps, frames, innermost);
    if (!is_passed_on && (depth = find_looping_call(jumps, thread, event, candidates, innermost)))
        return depth;
    size_t preferred = is_passed_on ? second : innermost, tried = 0;
    for (depth = preferred; depth && tried++ < MAX_CANDIDATES; depth = next_call(candidates, depth))
        if (coming_returns_fit(jumps->returns, frames->items, depth))
            return depth;
    return coming_returns_fit(jumps->returns, frames->items, innermost) ? innermost : preferred;
}

size_t jumps_choose_call(struct jumps *jumps, const struct flow_thread *thread,
                         const struct flow_event *event, enum stack_move move)
{
    const struct call_stack *stack = thread->stack;
    if (!event->to_function)
        return 0;
    spend_verdict(jumps, thread, event->to);
    unsigned point = jumps_point_at(jumps, event->to);
    struct candidates candidates = {stack->frames.items, call_stack_search_floor(stack),
                                    event->to_function, point};
    size_t depth = point ? choose_among(jumps, thread, event, &candidates, false) : 0;
    /* A coroutine that yields to one that was never seen seems to jump to itself. */
    if (depth && depth + MAX_YIELD_CALLS >= depth_of_jumper(jumps, &stack->frames) &&
        !stack->has_lost && !coming_returns_fit(jumps->returns, stack->frames.items, depth))
        return 0;
    if (depth)
        return depth;
    /* A call may have run setjmp before the trace began, or in a gap. */
    candidates.floor = GREATER(candidates.floor, call_stack_base(stack));
    candidates.flags = point && !stack->has_lost ? FRAME_UNSEEN : 0;
    return choose_among(jumps, thread, event, &candidates, !point && move == STACK_LOADED);
}
