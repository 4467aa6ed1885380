#include "reconstruct/native/preview.h"

#include "base/memory.h"
#include "reconstruct/native/retpoline.h"

void preview_begin(struct preview *preview, const struct flow_thread *thread)
{
    preview->lookahead = threads_look_ahead(preview->threads, thread);
    preview->calls.count = 0;
    preview->is_off = preview->is_in_retpoline = false;
}

void preview_release(struct preview *preview)
{
    vector_free(&preview->calls);
}

static void open_call(struct preview *preview, uint32_t function, uint64_t resume)
{
    vector_push(&preview->calls, (struct frame){.resume = resume, .function = function});
}

static bool closes_call(struct preview *preview, uint64_t address)
{
    if (!preview->calls.count || vector_last(&preview->calls)->resume != address)
        return false;
    preview->calls.count--;
    preview->fewest_calls = LESSER(preview->fewest_calls, preview->calls.count);
    return true;
}

static void take_call(struct preview *preview, const struct flow_event *call)
{
    enum retpoline_part part = call->flags & FLOW_TO_ENTRY
                                   ? RETPOLINE_NONE
                                   : retpoline_part_of(preview->roles->ledger, call);
    preview->is_in_retpoline = part == RETPOLINE_JUMP;
    if (!(call->flags & FLOW_NO_FRAME) && (part == RETPOLINE_NONE || part == RETPOLINE_ENTRY))
        open_call(preview, call->to_function, call->from + call->size);
}

/* These return whether the preview goes on past the event. If not, they set `*stop`. */

static bool take_return(struct preview *preview, const struct flow_event *event,
                        enum preview_stop *stop)
{
    if (preview->is_in_retpoline) {
        preview->is_in_retpoline = false;
        return true;
    }
    if (closes_call(preview, event->to))
        return true;
    if (event->to)
        *stop = native_stack_move(preview->roles, event) ? PREVIEW_JUMP
                : preview->calls.count                   ? PREVIEW_MISFIT
                                                         : PREVIEW_RETURN;
    return false;
}

static bool take_jump(struct preview *preview, const struct flow_event *event, enum stack_move move,
                      enum preview_stop *stop)
{
    bool is_entry = event->flags & FLOW_TO_ENTRY;
    /* Any other indirect jump is taken to stay on top. If it does not, the next return misfits. */
    if (move || (event->kind == FLOW_JUMP && event->to && event->flags & FLOW_INDIRECT &&
                 !is_entry && native_long_jump_frames(preview->roles, &preview->calls))) {
        *stop = is_entry ? PREVIEW_END : PREVIEW_JUMP;
        return false;
    }
    if (event->kind == FLOW_JUMP && is_entry && preview->calls.count)
        vector_last(&preview->calls)->function = event->to_function;
    return true;
}

static bool take_event(struct preview *preview, const struct flow_event *event,
                       enum preview_stop *stop)
{
    enum stack_move move = STACK_KEPT;
    if (event->flags & FLOW_PINNED) {
        move = native_stack_move(preview->roles, event);
        if (move == STACK_SWAPPED ||
            native_role_of(preview->roles, event->to_function) >= NATIVE_SWAP_CONTEXT)
            return false;
    }
    switch (event->kind) {
    case FLOW_CALL:
        take_call(preview, event);
        return true;
    case FLOW_EXCEPTION:
        open_call(preview, 0, event->from);
        return true;
    case FLOW_RETURN:
        return take_return(preview, event, stop);
    case FLOW_JUMP:
    case FLOW_BRANCH:
        return take_jump(preview, event, move, stop);
    case FLOW_ON:
        return !preview->is_off || closes_call(preview, event->to);
    case FLOW_EXCEPTION_RETURN:
        return closes_call(preview, event->to);
    default:
        return event->kind != FLOW_GAP && event->kind != FLOW_TRANSACTION;
    }
}

enum preview_stop preview_next(struct preview *preview)
{
    enum preview_stop stop = PREVIEW_END;
    preview->fewest_calls = preview->calls.count;
    for (const struct flow_event *event;
         (event = preview->event = lookahead_next(&preview->lookahead)) &&
         take_event(preview, event, &stop);)
        if (event->kind != FLOW_END)
            preview->is_off = event->kind == FLOW_EXCEPTION || event->kind == FLOW_OFF;
    return stop;
}
