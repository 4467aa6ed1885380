#include "reconstruct/native/coroutines.h"

#include "base/memory.h"

enum {
    MAX_SEARCHED_FRAMES = 64, /* at the top of each waiting stack */
};

static struct identity new_identity(struct coroutines *coroutines)
{
    return (struct identity){.bit = UINT64_C(1) << coroutines->started++ % 64};
}

static struct identity *running_on(struct coroutines *coroutines, const struct flow_thread *thread)
{
    struct identity *identity = map_get_pointer(&coroutines->running, thread->id, 0);
    if (!identity) {
        identity = xmalloc(sizeof *identity);
        *identity = new_identity(coroutines);
        map_set_pointer(&coroutines->running, thread->id, 0, identity);
    }
    return identity;
}

void coroutines_release(struct coroutines *coroutines)
{
    struct map *running = &coroutines->running;
    for (size_t i = 0; i < running->capacity; i++)
        if (running->entries[i].value)
            free(map_get_pointer(running, running->entries[i].key, 0));
    map_free(running);
    contexts_free(&coroutines->waiting);
}

/* Saves the thread's stack, topped with the frames of `other` from `first` up. */
static struct context *put_aside_under(struct coroutines *coroutines,
                                       const struct flow_thread *thread,
                                       const struct saved_frames *other, size_t first)
{
    if (thread->stack != &thread->own || !call_stack_top(thread->stack))
        return NULL;
    struct saved_frames saved = call_stack_save(thread->stack, call_stack_base(thread->stack));
    for (size_t i = first; i < other->frames.count; i++)
        vector_push(&saved.frames, other->frames.items[i]);
    struct context *context = contexts_add(&coroutines->waiting, saved, 0, (uint32_t)thread->pid);
    context->identity = *running_on(coroutines, thread);
    return context;
}

struct context *coroutines_put_aside(struct coroutines *coroutines,
                                     const struct flow_thread *thread)
{
    return put_aside_under(coroutines, thread, &(struct saved_frames){0}, 0);
}

/* After a wrong guess, the stack that was passed over still has the frames that have returned. */
static size_t depth_under_returning_call(const struct coroutine_search *search,
                                         const struct frame_list *frames)
{
    size_t reach = search->coroutines->has_guessed ? MAX_SEARCHED_FRAMES : 1;
    for (size_t i = frames->count; i-- && frames->count - i <= reach;)
        if (frames->items[i].resume == search->event->to &&
            frames->items[i].function == search->event->from_function &&
            coming_returns_fit(search->coroutines->returns, frames->items, i))
            return i;
    return 0;
}

static size_t depth_of_landing(const struct coroutine_search *search,
                               const struct frame_list *frames)
{
    const struct flow_event *event = search->event;
    for (size_t depth = frames->count; depth && frames->count - depth < MAX_SEARCHED_FRAMES;
         depth--) {
        const struct frame *frame = &frames->items[depth - 1];
        if (search->resumption == RESUME_UNWINDING) {
            if (frame->resume && landing_pads_covers(search->pads, event->to - search->bias,
                                                     frame->resume - 1 - search->bias))
                return depth - 1;
        } else if (frame->function == event->to_function &&
                   (frame->flags & search->point) == search->point) {
            return depth;
        } else if (search->resumption == RESUME_YIELD && frame->flags & FRAME_JUMP_POINTS) {
            break;
        }
    }
    return 0;
}

static size_t depth_of_return(const struct frame_list *frames, uint64_t address)
{
    for (size_t i = frames->count; i-- && frames->count - i <= MAX_SEARCHED_FRAMES;)
        if (frames->items[i].resume == address)
            return i;
    return 0;
}

static size_t depth_in(const struct context_search *contexts, const struct frame_list *frames)
{
    const struct coroutine_search *search = (const struct coroutine_search *)contexts;
    const struct flow_event *event = search->event;
    const struct frame *last = frame_list_last(frames);
    size_t returned = last->resume == event->to ? frames->count - 1 : 0;
    switch (search->resumption) {
    case RESUME_CALL:
        return returned;
    case RESUME_SWAP:
        return !returned && last->function == event->to_function ? frames->count : returned;
    case RESUME_SAME_FRAME:
        return depth_under_returning_call(search, frames);
    case RESUME_ANY_RETURN:
        return depth_of_return(frames, event->to);
    case RESUME_ON_TOP:
        return last->resume && last->resume == coming_returns_target(search->coroutines->returns, 0)
                   ? frames->count
                   : 0;
    case RESUME_YIELD:
        return last->flags & FRAME_JUMPED ? depth_of_landing(search, frames) : 0;
    case RESUME_ANY_CALL:
        return event->to_function && (search->point || last->flags & FRAME_JUMPED)
                   ? depth_of_landing(search, frames)
                   : 0;
    default:
        return depth_of_landing(search, frames);
    }
}

static void search_waiting(struct coroutines *coroutines, const struct flow_thread *thread,
                           struct coroutine_search *search)
{
    search->coroutines = coroutines;
    search->contexts.key = (uint32_t)thread->pid;
    search->contexts.leaving = *running_on(coroutines, thread);
    search->contexts.depth_in = depth_in;
    contexts_search(&coroutines->waiting, &search->contexts, coroutines->returns);
}

bool coroutines_find(struct coroutines *coroutines, const struct flow_thread *thread,
                     struct coroutine_search *search)
{
    if (thread->stack != &thread->own)
        return false;
    search_waiting(coroutines, thread, search);
    struct context_search *result = &search->contexts;
    if (result->found || !result->closest || !coroutines->has_guessed ||
        search->resumption > RESUME_YIELD)
        return result->found;
    /* If another stack waits for the return that misfits, the two will trade frames there. */
    struct flow_event misfit = {.to = coming_returns_target(coroutines->returns, result->misfit)};
    struct coroutine_search other = {.resumption = RESUME_ANY_RETURN, .event = &misfit};
    search_waiting(coroutines, thread, &other);
    if (other.contexts.closest && result->closest->serial != result->own)
        result->found = result->closest;
    return result->found;
}

void coroutines_take_stack(struct ledger *ledger, struct call_stack *stack,
                           const struct saved_frames *saved, size_t depth)
{
    call_stack_finish(ledger, stack);
    call_stack_begin_level(ledger, stack);
    stack->is_off = false;
    call_stack_restore(ledger, stack, saved, 0, depth);
}

static void note_switch(struct coroutines *coroutines, const struct identity *old,
                        struct identity *next)
{
    struct link *last = coroutines->waiting.all.last;
    struct identity *saved = last ? &LIST_OWNER(last, struct context, in_all)->identity : NULL;
    if (saved && saved->bit == old->bit) {
        saved->has_gone_back |= next->bit == old->last_resumer;
        saved->has_gone_on |= next->bit != old->last_resumer;
    }
    next->resumers |= old->bit;
    next->last_resumer = old->bit;
}

void coroutines_resume(struct coroutines *coroutines, struct flow_thread *thread,
                       const struct coroutine_search *search, bool saves)
{
    struct ledger *ledger = coroutines->roles->ledger;
    const struct context_search *result = &search->contexts;
    /* Saving a stack can push out the oldest, so the one that was found leaves the store first. */
    struct saved_frames taken = {0};
    struct identity *running = running_on(coroutines, thread);
    struct identity next = result->found ? result->found->identity : new_identity(coroutines);
    if (result->found)
        taken = contexts_take(&coroutines->waiting, result->found);
    /* Two stacks that were taken for each other trade their outer frames. */
    bool is_trade = search->resumption == RESUME_SAME_FRAME;
    if (saves)
        put_aside_under(coroutines, thread, &taken, is_trade ? result->depth + 1 : SIZE_MAX);
    if (!is_trade)
        note_switch(coroutines, running, &next);
    *running = next;
    bool is_on_top = result->found && search->resumption == RESUME_ON_TOP;
    coroutines_take_stack(ledger, thread->stack, &taken,
                          result->found ? result->depth - is_on_top : 0);
    if (is_on_top)
        call_stack_push(ledger, thread->stack, search->event->to_function,
                        frame_list_last(&taken.frames)->resume, 0);
    saved_frames_free(&taken);
    bool is_guess = result->found ? result->fitting > 1 : result->shapes > 0;
    coroutines->has_guessed |= is_guess;
    ledger->totals->repairs += is_guess || is_trade;
}
