#include "reconstruct/stacks/call_stack.h"

#include "base/memory.h"

enum {
    MAX_LEVELS = 8,
    RESTORED_FLAGS = FRAME_EXCEPTION | FRAME_HANDLER | FRAME_PINNED | FRAME_RESTORER |
                     FRAME_CALLED_BACK | FRAME_LANDED | FRAME_JUMP_POINTS,
};

static uint64_t bit_of(uint32_t function)
{
    return UINT64_C(1) << (function * 0x9e3779b1u >> 26);
}

/* Recursion repeats functions, so following only the first of each keeps a search short. */
static uint32_t nearest_distinct(const struct frame_list *list, const struct frame *frame)
{
    if (!frame)
        return 0;
    return frame->flags & FRAME_REPEATED ? frame->last_distinct
                                         : (uint32_t)(frame - list->items) + 1;
}

/* `top` is the list's last frame, or NULL if the top level has none there. */
static bool list_holds(const struct frame_list *list, const struct frame *top, uint32_t function)
{
    uint64_t bit = bit_of(function);
    for (uint32_t place = nearest_distinct(list, top); place;) {
        const struct frame *frame = &list->items[place - 1];
        if (frame->function == function || !(frame->functions & bit))
            return frame->function == function;
        place = frame->last_distinct;
    }
    return false;
}

bool call_stack_holds(const struct call_stack *stack, uint32_t function)
{
    return list_holds(&stack->frames, call_stack_top(stack), function);
}

/* The last inlined call, if it is part of the frame at `host` or of one above. */
static const struct frame *inlined_from(const struct call_stack *stack, size_t host)
{
    const struct frame *last = stack->inlined.count ? frame_list_last(&stack->inlined) : NULL;
    return last && last->host >= host ? last : NULL;
}

/* The index of the first inlined call that is part of the frame at `host` or of one above. */
static size_t first_inlined(const struct call_stack *stack, size_t host)
{
    size_t first = stack->inlined.count;
    while (first && stack->inlined.items[first - 1].host >= host)
        first--;
    return first;
}

static bool holds_inlined(const struct call_stack *stack, uint32_t function)
{
    return stack->inlined.count &&
           list_holds(&stack->inlined, inlined_from(stack, call_stack_base(stack)), function);
}

static bool is_open(const struct call_stack *stack, uint32_t function)
{
    return call_stack_holds(stack, function) || holds_inlined(stack, function);
}

static void add_total(struct ledger *ledger, struct stack_level *level, uint32_t function,
                      uint64_t time)
{
    totals_of_function(ledger->totals, function)->total += time;
    if (level)
        map_add(&level->counted, function, 0, time);
}

static struct stack_level *top_level(const struct call_stack *stack)
{
    return stack->levels.count ? vector_last(&stack->levels) : NULL;
}

void call_stack_add_total(struct ledger *ledger, struct call_stack *stack, uint32_t function,
                          uint64_t time)
{
    if (!is_open(stack, function))
        add_total(ledger, top_level(stack), function, time);
}

void call_stack_add_self(struct ledger *ledger, struct call_stack *stack, uint64_t time)
{
    const struct frame *top = call_stack_top(stack);
    if (top) {
        const struct frame *inlined = inlined_from(stack, stack->frames.count - 1);
        totals_of_function(ledger->totals, (inlined ? inlined : top)->function)->self += time;
    } else if (stack->levels.count) {
        top_level(stack)->unclaimed += time;
    }
}

/* Events and frames are filled in place: copying one that was just built stalls the processor. */
static inline void describe(struct timeline_event *event, const struct ledger *ledger,
                            const struct call_stack *stack, const struct frame *frame,
                            enum timeline_kind kind)
{
    event->time = ledger->now;
    event->duration = 0;
    event->instructions = stack->instructions;
    event->return_address = 0;
    event->track = stack->track;
    event->thread = ledger->thread;
    event->cpu = ledger->cpu;
    event->function = frame->function;
    event->stack = 0;
    event->kind = kind;
    event->flags = (frame->flags & FRAME_FAULT ? TIMELINE_FAULT : 0) |
                   (frame->flags & FRAME_SCHEDULER ? TIMELINE_SCHEDULER : 0) |
                   (frame->flags & FRAME_INLINED ? TIMELINE_INLINED : 0);
    event->detail = 0;
    event->certainty = frame->flags & FRAME_SPANS_GUESS ? CERTAINTY_GUESSED : 0;
}

static inline bool is_scheduler(struct ledger *ledger, const struct call_stack *stack,
                                uint32_t function)
{
    if (stack->track != ledger->thread)
        return false;
    const struct frame *top = call_stack_top(stack);
    if (!(ledger_traits(ledger, function) & TRAIT_GO) && !(top && top->flags & FRAME_SCHEDULER))
        return false;
    traits_add(&ledger->store->traits, function, TRAIT_MAY_BE_SCHEDULER);
    return true;
}

/* Adds a frame to one of the stack's lists, above `below`. `resume` is the line of an
 * inlined call. The caller fills in the other union. */
static inline struct frame *open_frame(struct ledger *ledger, struct call_stack *stack,
                                       struct frame_list *list, const struct frame *below,
                                       uint32_t function, uint64_t resume, unsigned flags)
{
    uint64_t functions = (below ? below->functions : 0) | bit_of(function);
    uint32_t last_distinct = nearest_distinct(list, below);
    if (below && below->functions == functions && list_holds(list, below, function))
        flags |= FRAME_REPEATED | FRAME_RECURSIVE;
    flags |= is_scheduler(ledger, stack, function) ? FRAME_SCHEDULER : 0;
    if (flags & FRAME_UNSEEN && vector_last(&stack->levels)->spans_guess)
        flags |= FRAME_SPANS_GUESS;

    vector_reserve(list, list->count + 1);
    struct frame *frame = &list->items[list->count++];
    frame->start = flags & FRAME_UNSEEN ? vector_last(&stack->levels)->start : ledger->now;
    frame->thread = ledger->thread;
    frame->cpu = ledger->cpu;
    frame->functions = functions;
    frame->function = function;
    frame->last_distinct = last_distinct;
    frame->flags = flags;
    frame->resume = resume;
    if (flags & FRAME_UNSEEN)
        return frame;

    totals_of_function(ledger->totals, function)->calls += !(flags & FRAME_RESUMED);
    struct timeline_event *enter = timeline_log_claim(ledger->log, &frame->position);
    describe(enter, ledger, stack, frame, TIMELINE_ENTER);
    enter->return_address = flags & FRAME_INLINED ? 0 : resume;
    enter->flags |= TIMELINE_OPEN | (flags & FRAME_RESUMED ? TIMELINE_UNSEEN_ENTRY : 0);
    return frame;
}

void call_stack_push(struct ledger *ledger, struct call_stack *stack, uint32_t function,
                     uint64_t resume, unsigned flags)
{
    if (stack->frames.count >= CALL_STACK_MAX_DEPTH && call_stack_top(stack)) {
        call_stack_pop(ledger, stack);
        ledger->totals->repairs++;
        ledger->totals->too_deep++;
    }
    flags |= holds_inlined(stack, function) ? FRAME_RECURSIVE : 0;
    open_frame(ledger, stack, &stack->frames, call_stack_top(stack), function, resume, flags)
        ->callers = 0;
    if (flags & FRAME_UNSEEN && top_level(stack)->unclaimed) {
        call_stack_add_self(ledger, stack, top_level(stack)->unclaimed);
        top_level(stack)->unclaimed = 0;
    }
}

static void push_inlined(struct ledger *ledger, struct call_stack *stack, struct inlined_call call,
                         unsigned flags)
{
    flags |= call_stack_holds(stack, call.function) ? FRAME_RECURSIVE : 0;
    const struct frame *below = inlined_from(stack, call_stack_base(stack));
    struct frame *frame = open_frame(ledger, stack, &stack->inlined, below, call.function,
                                     call.line, flags | FRAME_INLINED);
    frame->host = (uint32_t)stack->frames.count - 1;
}

static void count_frame(struct ledger *ledger, struct stack_level *level, const struct frame *frame,
                        uint64_t end)
{
    uint64_t duration = end - frame->start;
    if (ledger->durations)
        duration_tallies_add(ledger->durations, ledger->totals, frame->function, frame->start,
                             duration, frame->flags & FRAME_SPANS_GUESS);
    /* A frame that was open unseen encloses calls of its function that were counted already. */
    if (frame->flags & FRAME_UNSEEN && level)
        duration -= LESSER(duration, map_get(&level->counted, frame->function, 0));
    if (!(frame->flags & FRAME_RECURSIVE))
        add_total(ledger, level, frame->function, duration);
}

/* Ends a frame of `level` at `end`, which is not before its start. Returns whether it needs a
 * LEAVE. */
static bool close_frame(struct ledger *ledger, const struct call_stack *stack,
                        struct stack_level *level, const struct frame *frame, uint64_t end)
{
    count_frame(ledger, level, frame, end);
    if (!(frame->flags & FRAME_UNSEEN)) {
        timeline_log_set_duration(ledger->log, frame->position, end - frame->start);
        return true;
    }
    if (!level)
        return false;
    struct timeline_event enter;
    describe(&enter, ledger, stack, frame, TIMELINE_ENTER);
    enter.time = frame->start;
    enter.thread = frame->thread;
    enter.cpu = frame->cpu;
    enter.duration = end - frame->start;
    enter.instructions = level->instructions;
    enter.return_address = frame->flags & FRAME_INLINED ? 0 : frame->resume;
    enter.flags |= TIMELINE_UNSEEN_ENTRY;
    timeline_log_insert(ledger->log, &level->enters, &enter);
    return true;
}

static void pop_from(struct ledger *ledger, struct call_stack *stack, struct frame_list *list)
{
    const struct frame *frame = &list->items[--list->count];
    if (!close_frame(ledger, stack, top_level(stack), frame, ledger->now))
        return;
    uint64_t position;
    struct timeline_event *leave = timeline_log_claim(ledger->log, &position);
    describe(leave, ledger, stack, frame, TIMELINE_LEAVE);
    leave->duration = ledger->now - frame->start;
}

/* Closes the inlined calls of the top frame. */
static void pop_inlined(struct ledger *ledger, struct call_stack *stack)
{
    while (inlined_from(stack, stack->frames.count - 1))
        pop_from(ledger, stack, &stack->inlined);
}

void call_stack_pop(struct ledger *ledger, struct call_stack *stack)
{
    pop_inlined(ledger, stack);
    pop_from(ledger, stack, &stack->frames);
}

void call_stack_set_inlined(struct ledger *ledger, struct call_stack *stack,
                            const struct inlined_call *calls, size_t count)
{
    struct frame_list *open = &stack->inlined;
    size_t first = first_inlined(stack, stack->frames.count - 1), shared = 0;
    while (shared < LESSER(count, open->count - first) &&
           open->items[first + shared].function == calls[shared].function &&
           open->items[first + shared].line == calls[shared].line)
        shared++;
    while (open->count > first + shared)
        pop_from(ledger, stack, open);
    for (; shared < count; shared++)
        push_inlined(ledger, stack, calls[shared], 0);
}

/* Ends a frame that lies under level `index` where that level's gap began. */
static void abandon_frame(struct ledger *ledger, struct call_stack *stack, size_t index,
                          const struct frame *frame)
{
    struct stack_level *above = &stack->levels.items[index];
    if (!close_frame(ledger, stack, index ? above - 1 : NULL, frame, above->gap_start))
        return;
    struct timeline_event leave;
    describe(&leave, ledger, stack, frame, TIMELINE_LEAVE);
    leave.time = above->gap_start;
    leave.duration = above->gap_start - frame->start;
    leave.instructions = above->gap_instructions;
    timeline_log_insert(ledger->log, &above->leaves, &leave);
}

/* Takes frames out of a list. Those above them belong to other levels. */
static void cut_out(struct frame_list *list, size_t first, size_t end)
{
    for (size_t i = end; i < list->count; i++) {
        struct frame *frame = &list->items[i - (end - first)];
        *frame = list->items[i];
        frame->last_distinct -= frame->last_distinct ? (uint32_t)(end - first) : 0;
    }
    list->count -= end - first;
}

/* Ends and removes the frames from `first` up to level `index`. The inlined calls of the frames
 * from `first_host` go with them. */
static void abandon(struct ledger *ledger, struct call_stack *stack, size_t index, size_t first,
                    size_t first_host)
{
    size_t base = stack->levels.items[index].base;
    size_t first_call = first_inlined(stack, first_host), call = first_call;
    /* A slot takes events at its front, so the outermost goes first. */
    for (size_t i = first_host; i < base; i++) {
        if (i >= first)
            abandon_frame(ledger, stack, index, &stack->frames.items[i]);
        for (; call < stack->inlined.count && stack->inlined.items[call].host == i; call++)
            abandon_frame(ledger, stack, index, &stack->inlined.items[call]);
    }
    for (size_t i = call; i < stack->inlined.count; i++)
        stack->inlined.items[i].host -= (uint32_t)(base - first);
    cut_out(&stack->inlined, first_call, call);
    cut_out(&stack->frames, first, base);
    for (size_t i = index; i < stack->levels.count; i++)
        stack->levels.items[i].base -= base - first;
}

static size_t base_below(const struct call_stack *stack, size_t index)
{
    return index ? stack->levels.items[index - 1].base : 0;
}

/* Frees `times`, which were counted above the top level. Its open frames enclose them. */
static void hand_down(struct ledger *ledger, struct call_stack *stack, struct map *times)
{
    struct stack_level *level = top_level(stack);
    for (size_t i = 0; i < times->capacity; i++) {
        const struct map_entry *entry = &times->entries[i];
        if (entry->value && is_open(stack, (uint32_t)entry->key))
            totals_of_function(ledger->totals, (uint32_t)entry->key)->total -= entry->value;
        else if (entry->value && level)
            map_add(&level->counted, entry->key, 0, entry->value);
    }
    map_free(times);
}

/* Drops the top level, which is empty, and what the level below has above `depth`. With
 * `keeps_one`, the lowest of those frames stays, without its inlined calls. */
static void drop_level(struct ledger *ledger, struct call_stack *stack, size_t depth,
                       bool keeps_one)
{
    size_t index = stack->levels.count - 1;
    depth = GREATER(depth, base_below(stack, index));
    abandon(ledger, stack, index, depth + keeps_one, depth);
    struct stack_level level = stack->levels.items[--stack->levels.count];
    if (level.follows_loss && top_level(stack) && call_stack_top(stack))
        top_level(stack)->carried_function = stack->frames.items[call_stack_base(stack)].function;
    hand_down(ledger, stack, &level.counted);
    hand_down(ledger, stack, &level.counted_before);
    if (level.unclaimed || level.unclaimed_before)
        call_stack_add_self(ledger, stack, level.unclaimed + level.unclaimed_before);
}

static bool can_have_lasted(const struct call_stack *stack, size_t frame)
{
    size_t above = stack->levels.count - 1;
    while (base_below(stack, above) > frame)
        above--;
    return frame - base_below(stack, above) < stack->levels.items[above].first_ended;
}

void call_stack_unwind(struct ledger *ledger, struct call_stack *stack, size_t depth)
{
    while (stack->frames.count > depth) {
        size_t base = call_stack_base(stack);
        if (stack->frames.count == base) {
            drop_level(ledger, stack, depth, false);
            continue;
        }
        /* The frame that flow resumed in can be the very one that the gap interrupted. */
        const struct frame *top = vector_last(&stack->frames);
        bool carries_on =
            stack->frames.count == base + 1 && depth < base && top->flags & FRAME_UNSEEN &&
            top->function == stack->frames.items[depth].function && can_have_lasted(stack, depth);
        if (carries_on) {
            pop_inlined(ledger, stack);
            stack->frames.count--;
            while (base_below(stack, stack->levels.count - 1) > depth)
                drop_level(ledger, stack, depth, false);
            drop_level(ledger, stack, depth, true);
        } else {
            call_stack_pop(ledger, stack);
        }
    }
}

void call_stack_return_from(struct ledger *ledger, struct call_stack *stack, size_t index)
{
    call_stack_unwind(ledger, stack, index + 1);
    while (!call_stack_top(stack))
        drop_level(ledger, stack, index + 1, false);
    call_stack_pop(ledger, stack);
}

struct saved_frames call_stack_save(const struct call_stack *stack, size_t first)
{
    struct saved_frames saved = {.first = first};
    for (size_t i = first; i < stack->frames.count; i++)
        vector_push(&saved.frames, stack->frames.items[i]);
    for (size_t i = first_inlined(stack, first); i < stack->inlined.count; i++)
        vector_push(&saved.inlined, stack->inlined.items[i]);
    return saved;
}

void call_stack_restore(struct ledger *ledger, struct call_stack *stack,
                        const struct saved_frames *saved, size_t first, size_t end)
{
    for (size_t i = first, next = 0; i < end; i++) {
        const struct frame *frame = &saved->frames.items[i];
        call_stack_push(ledger, stack, frame->function, frame->resume,
                        (frame->flags & RESTORED_FLAGS) | FRAME_RESUMED);
        for (; next < saved->inlined.count && saved->inlined.items[next].host <= saved->first + i;
             next++) {
            const struct frame *call = &saved->inlined.items[next];
            if (call->host == saved->first + i)
                push_inlined(ledger, stack,
                             (struct inlined_call){call->function, (uint32_t)call->line},
                             FRAME_RESUMED);
        }
    }
}

void saved_frames_free(struct saved_frames *saved)
{
    vector_free(&saved->frames);
    vector_free(&saved->inlined);
}

void call_stack_end_transaction(struct call_stack *stack)
{
    if (stack->transaction)
        saved_frames_free(stack->transaction);
    free(stack->transaction);
    stack->transaction = NULL;
}

static void move_times(struct map *into, struct map *times)
{
    if (times->count > into->count) {
        struct map smaller = *into;
        *into = *times;
        *times = smaller;
    }
    for (size_t i = 0; i < times->capacity; i++)
        if (times->entries[i].value)
            map_add(into, times->entries[i].key, 0, times->entries[i].value);
    map_free(times);
}

/* Gives up on a suspended level. The one above takes its place. */
static void forget_level(struct ledger *ledger, struct call_stack *stack, size_t index)
{
    struct stack_level *level = &stack->levels.items[index], *above = level + 1;
    abandon(ledger, stack, index + 1, level->base, level->base);
    above->gap_start = level->gap_start;
    above->gap_instructions = level->gap_instructions;
    above->leaves = level->leaves;
    above->first_ended = level->first_ended;
    above->follows_loss |= level->follows_loss;
    above->unclaimed_before += level->unclaimed_before + level->unclaimed;
    move_times(&above->counted_before, &level->counted_before);
    move_times(&above->counted_before, &level->counted);
    vector_remove(&stack->levels, index);
}

/* The top level is ending, and nothing has placed it. If a suspended call of its lowest function
 * carried on, that call could be drawn twice; if recursive calls did, they could be too many. */
static void limit_suspended(struct call_stack *stack)
{
    const struct frame *frames = stack->frames.items, *lowest = &frames[call_stack_base(stack)];
    bool follows_loss = false;
    for (size_t index = stack->levels.count; index--;) {
        struct stack_level *above = &stack->levels.items[index];
        follows_loss |= above->follows_loss;
        size_t base = base_below(stack, index),
               end = LESSER(above->base - base, above->first_ended);
        for (size_t i = 0; follows_loss && i < end; i++)
            if (frames[base + i].flags & FRAME_REPEATED ||
                frames[base + i].function == lowest->function)
                end = above->first_ended = i;
    }
}

void call_stack_begin_level(struct ledger *ledger, struct call_stack *stack)
{
    const struct frame *top = call_stack_top(stack);
    bool can_be_confirmed =
        top && (top->resume || stack->frames.count > call_stack_base(stack) + 1);
    struct stack_level level = {.base = stack->frames.count,
                                .gap_start = stack->gap ? stack->gap_start : ledger->now,
                                .gap_instructions = stack->instructions,
                                .start = ledger->now,
                                .instructions = stack->instructions,
                                .first_ended = SIZE_MAX,
                                .follows_loss = stack->gap && stack->gap_cause != GAP_NO_CODE,
                                .follows_missing_code =
                                    stack->gap && stack->gap_cause == GAP_NO_CODE};
    stack->has_lost |= level.follows_loss;
    if (top)
        limit_suspended(stack);
    level.leaves = stack->gap ? stack->gap_leaves : timeline_log_slot(ledger->log);
    call_stack_end_gap(ledger, stack);
    call_stack_end_transaction(stack);
    level.enters = timeline_log_slot(ledger->log);
    vector_push(&stack->levels, level);
    /* Gaps that nothing confirms must not pile up, nor push out a level that may yet be. */
    if (!can_be_confirmed && stack->levels.count > 2)
        forget_level(ledger, stack, stack->levels.count - 2);
    else if (stack->levels.count > MAX_LEVELS)
        forget_level(ledger, stack, 1);
}

static void doubt_duration(struct ledger *ledger, struct frame *frame)
{
    frame->flags |= FRAME_SPANS_GUESS;
    if (!(frame->flags & FRAME_UNSEEN))
        timeline_log_set_certainty(ledger->log, frame->position, CERTAINTY_GUESSED);
}

/* Every frame under one that spans a guess does too, so the search can stop there. */
static void note_guess_in(struct ledger *ledger, struct frame_list *list)
{
    for (size_t i = list->count; i-- && !(list->items[i].flags & FRAME_SPANS_GUESS);) {
        doubt_duration(ledger, &list->items[i]);
        map_set(&ledger->last_guesses, list->items[i].function, 0, ledger->now + 1);
    }
}

void call_stack_note_guess(struct ledger *ledger, struct call_stack *stack)
{
    note_guess_in(ledger, &stack->frames);
    note_guess_in(ledger, &stack->inlined);
    VECTOR_EACH (level, &stack->levels)
        level->spans_guess = true;
}

/* A call that never returned may have lost its return to another, which was resumed on a guess. */
static void doubt_unfinished(struct ledger *ledger, struct frame_list *list)
{
    VECTOR_EACH (frame, list)
        if (map_get(&ledger->last_guesses, frame->function, 0) > frame->start)
            doubt_duration(ledger, frame);
}

void call_stack_finish(struct ledger *ledger, struct call_stack *stack)
{
    if (ledger->last_guesses.count &&
        track_is_scheduled(&ledger->timeline->tracks.items[stack->track])) {
        doubt_unfinished(ledger, &stack->frames);
        doubt_unfinished(ledger, &stack->inlined);
    }
    if (stack->gap)
        call_stack_begin_level(ledger, stack);
    while (call_stack_top(stack))
        call_stack_pop(ledger, stack);
    while (stack->levels.count)
        drop_level(ledger, stack, 0, false);
    call_stack_end_transaction(stack);
    vector_free(&stack->frames);
    vector_free(&stack->inlined);
    vector_free(&stack->levels);
}
