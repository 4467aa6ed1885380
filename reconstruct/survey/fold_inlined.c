/* Folds inlined calls as if they were real ones. Each that opens is a FLOW_INLINED event on the
 * fold's stack, which says what is open up to and including it. If a barrier leaves it in the flow,
 * that is just what the stack builder needs to open it too. */
#include "reconstruct/survey/fold_state.h"
#include "reconstruct/survey/inliner.h"

void fold_leave_inlined(struct fold *fold, const struct flow_event *event)
{
    struct fold_cursor *cursor = &fold->cursor;
    const struct flow_event *host = cursor->next;
    while (host > cursor->floor && host[-1].kind == FLOW_INLINED)
        host--;
    if (host-- == cursor->floor ||
        !(event->kind == FLOW_RETURN ? returns_from : is_tail_call_from)(fold, host, event))
        return;
    while (cursor->next > host + 1)
        close_call(fold, cursor, event, fold->mode);
}

/* Those of the innermost frame, as far as the fold knows. */
static struct flow_inlined open_inlined(const struct fold *fold)
{
    if (fold->cursor.next == fold->cursor.floor)
        return fold->at_floor;
    const struct flow_event *top = fold->cursor.next - 1;
    return top->kind == FLOW_INLINED ? top->inlined
                                     : (struct flow_inlined){.host = top->to_function};
}

static struct flow_event inlined_event(const struct flow_event *event,
                                       const struct inlined_chain *chain, size_t depth)
{
    return (struct flow_event){.kind = FLOW_INLINED,
                               .time = event->time,
                               .instructions = event->instructions,
                               .inlined = {chain->calls, depth, event->to_function,
                                           depth ? chain->calls[depth - 1].function : 0}};
}

static void tell_builder(struct fold *fold, const struct flow_event *event,
                         const struct inlined_chain *chain, size_t depth)
{
    struct flow_event barrier = inlined_event(event, chain, depth);
    fold_keep_as_barrier(fold, &barrier);
    fold->at_floor = barrier.inlined;
}

void fold_follow_inlined(struct fold *fold, const struct flow_event *event, bool is_barrier)
{
    if (is_barrier)
        fold->at_floor = (struct flow_inlined){0};
    if (event->kind >= FLOW_THREAD || !event->to)
        return;
    struct fold_cursor *cursor = &fold->cursor;
    struct flow_inlined open = open_inlined(fold);
    bool is_elsewhere = open.host != event->to_function;
    if (is_elsewhere && cursor->next > cursor->floor)
        return;
    const struct inlined_chain *chain =
        inliner_chain(fold->store->inliner, &fold->chains, &fold->thread, event);
    fold_make_room(fold, chain->depth + 2);
    if (is_barrier || is_elsewhere) {
        tell_builder(fold, event, chain, chain->depth);
        return;
    }
    size_t shared = 0;
    while (shared < LESSER(open.depth, chain->depth) &&
           open.calls[shared].function == chain->calls[shared].function &&
           open.calls[shared].line == chain->calls[shared].line)
        shared++;
    for (; open.depth > shared && cursor->next > cursor->floor && can_end_at(fold, event);
         open.depth--)
        close_call(fold, cursor, event, fold->mode);
    if (open.depth > shared)
        tell_builder(fold, event, chain, shared);
    while (shared < chain->depth) {
        struct flow_event call = inlined_event(event, chain, ++shared);
        open_call(fold, cursor, &call, fold->mode);
    }
}
