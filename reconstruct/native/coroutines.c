#include "reconstruct/native/coroutines.h"

#include "base/memory.h"

enum {
    MAX_SEARCHED_FRAMES = 64, /* at the top of each waiting stack */
};

struct context *coroutines_put_aside(struct coroutines *coroutines,
                                     const struct flow_thread *thread)
{
    if (thread->stack != &thread->own || !call_stack_top(thread->stack))
        return NULL;
    return contexts_add(&coroutines->waiting, thread->stack, 0, (uint32_t)thread->pid);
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
        return last->function == event->from_function ? returned : 0;
    case RESUME_ON_TOP:
        return last->resume && last->resume == coming_returns_first(search->coroutines->returns)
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

bool coroutines_find(struct coroutines *coroutines, const struct flow_thread *thread,
                     struct coroutine_search *search)
{
    if (thread->stack != &thread->own)
        return false;
    search->coroutines = coroutines;
    search->contexts.key = (uint32_t)thread->pid;
    search->contexts.depth_in = depth_in;
    contexts_search(&coroutines->waiting, &search->contexts, coroutines->returns);
    return search->contexts.found;
}

void coroutines_take_stack(struct ledger *ledger, struct call_stack *stack,
                           const struct saved_frames *saved, size_t depth)
{
    call_stack_finish(ledger, stack);
    call_stack_begin_level(ledger, stack);
    stack->is_off = false;
    call_stack_restore(ledger, stack, saved, 0, depth);
}

void coroutines_resume(struct coroutines *coroutines, struct flow_thread *thread,
                       const struct coroutine_search *search, bool saves)
{
    struct ledger *ledger = coroutines->roles->ledger;
    const struct context_search *result = &search->contexts;
    /* Saving a stack can push out the oldest, so the one that was found leaves the store first. */
    struct saved_frames taken = {0};
    if (result->found)
        taken = contexts_take(&coroutines->waiting, result->found);
    if (saves)
        coroutines_put_aside(coroutines, thread);
    bool is_on_top = result->found && search->resumption == RESUME_ON_TOP;
    coroutines_take_stack(ledger, thread->stack, &taken, result->depth - is_on_top);
    if (is_on_top)
        call_stack_push(ledger, thread->stack, search->event->to_function,
                        frame_list_last(&taken.frames)->resume, 0);
    saved_frames_free(&taken);
    ledger->totals->repairs += result->found ? result->fitting > 1 : result->shapes > 0;
}
