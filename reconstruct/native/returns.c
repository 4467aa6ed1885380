#include "reconstruct/native/returns.h"

#include "base/memory.h"
#include "reconstruct/native/retpoline.h"

enum {
    MAX_RETURNS = 4096
};

static bool closes_call(struct coming_returns *returns, uint64_t address)
{
    bool closes = returns->open_calls.count && *vector_last(&returns->open_calls) == address;
    returns->open_calls.count -= closes;
    return closes;
}

static void take_call(struct coming_returns *returns, const struct flow_event *call)
{
    enum retpoline_part part =
        call->flags & FLOW_TO_ENTRY ? RETPOLINE_NONE : retpoline_part_of(returns->ledger, call);
    returns->is_in_retpoline = part == RETPOLINE_JUMP;
    if (!(call->flags & FLOW_NO_FRAME) && (part == RETPOLINE_NONE || part == RETPOLINE_ENTRY))
        vector_push(&returns->open_calls, call->from + call->size);
}

static bool take_return(struct coming_returns *returns, uint64_t target)
{
    if (returns->is_in_retpoline) {
        returns->is_in_retpoline = false;
        return true;
    }
    if (returns->open_calls.count || !target)
        return closes_call(returns, target);
    vector_push(&returns->targets, target);
    return returns->targets.count < MAX_RETURNS;
}

/* Returns whether later events still tell of the same stack. A call that folds leaves no mark. */
static bool take_event(struct coming_returns *returns, const struct flow_event *event, bool is_off)
{
    if (event->flags & FLOW_PINNED &&
        native_role_of(returns->roles, event->to_function) >= NATIVE_SWAP_CONTEXT)
        return false;
    switch (event->kind) {
    case FLOW_CALL:
        take_call(returns, event);
        return true;
    case FLOW_EXCEPTION:
        vector_push(&returns->open_calls, event->from);
        return true;
    case FLOW_RETURN:
        return take_return(returns, event->to);
    case FLOW_JUMP:
        return !event->to || (event->flags & (FLOW_INDIRECT | FLOW_TO_ENTRY)) != FLOW_INDIRECT;
    case FLOW_ON:
        return !is_off || closes_call(returns, event->to);
    case FLOW_EXCEPTION_RETURN:
        return closes_call(returns, event->to);
    default:
        return event->kind != FLOW_GAP && event->kind != FLOW_TRANSACTION;
    }
}

static void gather(struct coming_returns *returns)
{
    returns->targets.count = returns->open_calls.count = 0;
    returns->is_in_retpoline = false;
    struct lookahead lookahead = threads_look_ahead(returns->threads, returns->thread);
    returns->thread = NULL;
    bool is_off = false;
    for (const struct flow_event *event;
         (event = lookahead_next(&lookahead)) && take_event(returns, event, is_off);)
        if (event->kind != FLOW_END)
            is_off = event->kind == FLOW_EXCEPTION || event->kind == FLOW_OFF;
}

bool coming_returns_fit(struct coming_returns *returns, const struct frame *frames, size_t depth)
{
    if (returns->thread && depth)
        gather(returns);
    for (size_t i = 0; i < LESSER(returns->targets.count, depth); i++) {
        uint64_t resume = frames[depth - 1 - i].resume;
        if (resume != returns->targets.items[i])
            return !resume;
    }
    return true;
}

static bool agrees(struct witness *witness, const struct frame *frames, size_t depth)
{
    return coming_returns_fit((struct coming_returns *)witness, frames, depth);
}

void coming_returns_init(struct coming_returns *returns, struct ledger *ledger,
                         struct threads *threads, struct native_roles *roles)
{
    *returns = (struct coming_returns){
        .witness = {agrees}, .ledger = ledger, .threads = threads, .roles = roles};
}

void coming_returns_release(struct coming_returns *returns)
{
    vector_free(&returns->targets);
    vector_free(&returns->open_calls);
}
