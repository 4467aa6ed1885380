#include "reconstruct/call_stack.h"

#include "base/memory.h"

enum {
    MAX_DEPTH = 1 << 20,
    MAX_LEVELS = 8,
};

static uint64_t bit_of(uint32_t function)
{
    return UINT64_C(1) << (function * 0x9e3779b1u >> 26);
}

/* Recursion repeats functions, so following only the first of each keeps a search short. */
static uint32_t nearest_distinct(const struct call_stack *stack, const struct frame *frame)
{
    return frame->flags & FRAME_RECURSIVE ? frame->last_distinct
                                          : (uint32_t)(frame - stack->frames.items) + 1;
}

bool call_stack_holds(const struct call_stack *stack, uint32_t function)
{
    const struct frame *top = call_stack_top(stack);
    uint64_t bit = bit_of(function);
    for (uint32_t place = top ? nearest_distinct(stack, top) : 0; place;) {
        const struct frame *frame = &stack->frames.items[place - 1];
        if (frame->function == function || !(frame->functions & bit))
            return frame->function == function;
        place = frame->last_distinct;
    }
    return false;
}

static void add_total(struct ledger *ledger, struct stack_level *level, uint32_t function,
                      uint64_t time)
{
    totals_of_function(ledger->totals, function)->total += time;
    if (level)
        map_set(&level->counted, function, 0, map_get(&level->counted, function, 0) + time);
}

static struct stack_level *top_level(const struct call_stack *stack)
{
    return stack->levels.count ? vector_last(&stack->levels) : NULL;
}

void call_stack_add_total(struct ledger *ledger, struct call_stack *stack, uint32_t function,
                          uint64_t time)
{
    if (!call_stack_holds(stack, function))
        add_total(ledger, top_level(stack), function, time);
}

static struct timeline_event event_of(const struct ledger *ledger, const struct call_stack *stack,
                                      const struct frame *frame, enum timeline_kind kind,
                                      uint64_t time)
{
    return (struct timeline_event){.time = time,
                                   .value = stack->instructions,
                                   .track = stack->track,
                                   .thread = ledger->thread,
                                   .other = (uint32_t)(ledger->cpu + 1),
                                   .name = frame->function,
                                   .kind = kind,
                                   .flags = frame->flags & FRAME_FAULT ? TIMELINE_FAULT : 0};
}

void call_stack_push(struct ledger *ledger, struct call_stack *stack, uint32_t function,
                     uint64_t resume, unsigned flags)
{
    if (stack->frames.count == MAX_DEPTH && call_stack_top(stack)) {
        call_stack_pop(ledger, stack);
        ledger->totals->repairs++;
    }
    const struct frame *top = call_stack_top(stack);
    struct frame frame = {.resume = resume, .start = ledger->now, .function = function};
    if (flags & FRAME_UNSEEN)
        frame.start = vector_last(&stack->levels)->start;
    frame.functions = (top ? top->functions : 0) | bit_of(function);
    frame.last_distinct = top ? nearest_distinct(stack, top) : 0;
    if (call_stack_holds(stack, function))
        flags |= FRAME_RECURSIVE;

    unsigned traits = ledger_traits(ledger, function);
    if (stack->track == ledger->thread && !ledger->options->show_runtime &&
        (traits & TRAIT_GO || (top && top->flags & FRAME_SCHEDULER)))
        flags |= FRAME_SCHEDULER;
    if (ledger_selects(ledger, stack->track)) {
        bool is_shown = !(traits & TRAIT_UNWANTED) && !(flags & FRAME_SCHEDULER);
        if (is_shown || (flags & FRAME_FAULT && ledger->options->want_frames))
            flags |= FRAME_WANTED;
        if (ledger->options->want_totals)
            flags |= FRAME_COUNTED;
    }
    frame.flags = (uint16_t)flags;

    if (!(flags & FRAME_UNSEEN)) {
        if (flags & FRAME_COUNTED && ledger->now >= ledger->from && ledger->now <= ledger->until)
            totals_of_function(ledger->totals, function)->calls++;
        if (flags & FRAME_WANTED && ledger->now <= ledger->until) {
            struct timeline_event enter =
                event_of(ledger, stack, &frame, TIMELINE_ENTER, ledger->now);
            frame.position = timeline_log_append(ledger->log, &enter);
        }
    }
    vector_push(&stack->frames, frame);
}

static void count_frame(struct ledger *ledger, struct stack_level *level, const struct frame *frame,
                        uint64_t end)
{
    uint64_t duration;
    if (!(frame->flags & FRAME_COUNTED) || !ledger_clip(ledger, frame->start, end, &duration))
        return;
    histogram_add(&totals_of_function(ledger->totals, frame->function)->durations, duration);
    /* A frame that was open unseen encloses calls of its function that were counted already. */
    if (frame->flags & FRAME_UNSEEN && level)
        duration -= LESSER(duration, map_get(&level->counted, frame->function, 0));
    if (!(frame->flags & FRAME_RECURSIVE))
        add_total(ledger, level, frame->function, duration);
}

/* Ends a frame of `level` at `end`. Returns whether it needs a LEAVE. */
static bool close_frame(struct ledger *ledger, const struct call_stack *stack,
                        struct stack_level *level, const struct frame *frame, uint64_t end)
{
    count_frame(ledger, level, frame, end);
    if (!(frame->flags & FRAME_WANTED))
        return false;
    bool is_admitted = ledger_admits(ledger, frame->start, end) || frame->flags & FRAME_FAULT;
    if (frame->position) {
        if (!is_admitted && timeline_log_retract(ledger->log, frame->position))
            return false;
        timeline_log_set_duration(ledger->log, frame->position, end - frame->start);
        return true;
    }
    if (!is_admitted || !(frame->flags & FRAME_UNSEEN) || !level)
        return false;
    struct timeline_event enter = event_of(ledger, stack, frame, TIMELINE_ENTER, frame->start);
    enter.duration = end - frame->start;
    enter.value = level->instructions;
    enter.flags |= TIMELINE_UNSEEN_ENTRY;
    timeline_log_insert(ledger->log, &level->enters, &enter);
    return true;
}

void call_stack_pop(struct ledger *ledger, struct call_stack *stack)
{
    const struct frame *frame = &stack->frames.items[--stack->frames.count];
    if (frame->flags & (FRAME_WANTED | FRAME_COUNTED) &&
        close_frame(ledger, stack, top_level(stack), frame, ledger->now)) {
        struct timeline_event leave = event_of(ledger, stack, frame, TIMELINE_LEAVE, ledger->now);
        leave.duration = ledger->now - frame->start;
        timeline_log_append(ledger->log, &leave);
    }
}

/* Ends the frames from `first` up to level `index`, which they lie under, where its gap began. */
static void abandon(struct ledger *ledger, struct call_stack *stack, size_t index, size_t first)
{
    struct stack_level *above = &stack->levels.items[index];
    /* A slot takes events at its front, so the outermost goes first. */
    for (size_t i = first; i < above->base; i++) {
        const struct frame *frame = &stack->frames.items[i];
        if (close_frame(ledger, stack, index ? above - 1 : NULL, frame, above->gap_start)) {
            struct timeline_event leave =
                event_of(ledger, stack, frame, TIMELINE_LEAVE, above->gap_start);
            leave.duration = above->gap_start - frame->start;
            leave.value = above->instructions;
            timeline_log_insert(ledger->log, &above->leaves, &leave);
        }
    }
}

static size_t base_below(const struct call_stack *stack, size_t index)
{
    return index ? stack->levels.items[index - 1].base : 0;
}

/* Drops the top level, which is empty, and what the level below has above `depth`. */
static void drop_level(struct ledger *ledger, struct call_stack *stack, size_t depth)
{
    size_t index = stack->levels.count - 1;
    depth = GREATER(depth, base_below(stack, index));
    abandon(ledger, stack, index, depth);
    stack->frames.count = LESSER(depth, stack->frames.count);
    map_free(&stack->levels.items[index].counted);
    stack->levels.count--;
}

void call_stack_unwind(struct ledger *ledger, struct call_stack *stack, size_t depth)
{
    while (stack->frames.count > depth) {
        size_t base = call_stack_base(stack);
        if (stack->frames.count == base) {
            drop_level(ledger, stack, depth);
            continue;
        }
        /* The frame that flow resumed in can be the very one that the gap interrupted. */
        const struct frame *top = vector_last(&stack->frames);
        bool carries_on = stack->frames.count == base + 1 && depth < base &&
                          depth >= base_below(stack, stack->levels.count - 1) &&
                          top->flags & FRAME_UNSEEN &&
                          top->function == stack->frames.items[depth].function;
        if (carries_on) {
            stack->frames.count--;
            drop_level(ledger, stack, depth + 1);
        } else {
            call_stack_pop(ledger, stack);
        }
    }
}

void call_stack_begin_gap(struct ledger *ledger, struct call_stack *stack, enum gap_cause cause,
                          uint32_t description)
{
    if (stack->gap == description && cause != GAP_OVERFLOW)
        return;
    if (stack->gap) {
        timeline_log_set_duration(ledger->log, stack->gap_position,
                                  ledger->now - stack->last_gap_start);
        stack->gap_cause = cause == GAP_NO_CODE ? stack->gap_cause : cause;
    } else {
        stack->gap_leaves = timeline_log_reserve(ledger->log);
        stack->gap_start = ledger->now;
        stack->gap_cause = cause;
    }
    stack->gap = description;
    stack->last_gap_start = ledger->now;
    ledger->totals->gaps[cause]++;
    totals_of_function(ledger->totals, description)->gaps++;
    const char *text = functions_get(ledger->timeline->functions, description)->name;
    stack->gap_position = ledger_log(ledger, (struct timeline_event){
                                                 .kind = TIMELINE_GAP,
                                                 .track = stack->track,
                                                 .detail = cause,
                                                 .name = ledger_string(ledger, text),
                                             });
}

void call_stack_end_gap(struct ledger *ledger, struct call_stack *stack)
{
    if (stack->gap)
        timeline_log_set_duration(ledger->log, stack->gap_position,
                                  ledger->now - stack->last_gap_start);
    stack->gap = 0;
}

/* Gives up on the second oldest level, so that gaps that nothing confirms cannot pile up. */
static void forget_a_level(struct ledger *ledger, struct call_stack *stack)
{
    struct stack_level *levels = stack->levels.items;
    size_t first = levels[1].base, count = levels[2].base - first;
    abandon(ledger, stack, 2, first);
    for (size_t i = first + count; i < stack->frames.count; i++) {
        struct frame *frame = &stack->frames.items[i - count];
        *frame = stack->frames.items[i];
        frame->last_distinct -= frame->last_distinct ? (uint32_t)count : 0;
    }
    stack->frames.count -= count;
    levels[2].gap_start = levels[1].gap_start;
    levels[2].leaves = levels[1].leaves;
    map_free(&levels[1].counted);
    vector_remove(&stack->levels, 1);
    for (size_t i = 1; i < stack->levels.count; i++)
        levels[i].base -= count;
}

void call_stack_begin_level(struct ledger *ledger, struct call_stack *stack)
{
    struct stack_level level = {.base = stack->frames.count,
                                .gap_start = stack->gap ? stack->gap_start : ledger->now,
                                .start = ledger->now,
                                .instructions = stack->instructions};
    level.leaves = stack->gap ? stack->gap_leaves : timeline_log_reserve(ledger->log);
    call_stack_end_gap(ledger, stack);
    level.enters = timeline_log_reserve(ledger->log);
    vector_push(&stack->levels, level);
    if (stack->levels.count > MAX_LEVELS)
        forget_a_level(ledger, stack);
}

void call_stack_finish(struct ledger *ledger, struct call_stack *stack)
{
    if (stack->gap)
        call_stack_begin_level(ledger, stack);
    while (call_stack_top(stack))
        call_stack_pop(ledger, stack);
    while (stack->levels.count)
        drop_level(ledger, stack, 0);
    vector_free(&stack->frames);
    vector_free(&stack->levels);
}

static uint32_t add_node(struct ledger *ledger, const struct frame *frame, uint64_t address)
{
    if (frame->flags & FRAME_EXCEPTION || ledger_traits(ledger, frame->function) & TRAIT_TRAMPOLINE)
        return frame->callers;
    struct stack_node node = {.caller = frame->callers, .function = frame->function};
    if (address)
        node.address = address - ledger_code_at(ledger, address)->bias;
    return stack_table_intern(&ledger->timeline->stacks, node);
}

uint32_t call_stack_intern(struct ledger *ledger, struct call_stack *stack, uint64_t address)
{
    struct frame *top = call_stack_top(stack);
    if (!top)
        return 0;
    struct frame *frame = top, *base = &stack->frames.items[call_stack_base(stack)];
    while (frame > base && !(frame->flags & FRAME_HAS_CALLERS))
        frame--;
    for (; frame < top; frame++) {
        frame[1].callers = add_node(ledger, frame, frame[1].resume);
        frame[1].flags |= FRAME_HAS_CALLERS;
    }
    return add_node(ledger, top, address);
}
