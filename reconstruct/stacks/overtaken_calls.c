#include "reconstruct/stacks/overtaken_calls.h"

#include "base/memory.h"
#include "reconstruct/survey/fold.h"

static const struct span_calls *calls_of(struct overtaken_calls *overtaken,
                                         const struct store *store, const struct flow_run *run)
{
    struct folded_span *span = (struct folded_span *)run->flow;
    if (span->found)
        return span->found;
    if (!overtaken->fold)
        overtaken->fold = fold_new(store, 0);
    vector_cover(&overtaken->traits, functions_count(store->timeline->functions));
    struct wanted_calls all = {0, overtaken->traits.items, overtaken->traits.count, false};
    return span->found = fold_for_calls(overtaken->fold, run->span, &all);
}

static void leave_to_depth(struct overtaken_calls *overtaken, size_t depth)
{
    while (overtaken->enclosing.count > depth)
        overtaken->open.items[overtaken->enclosing.items[--overtaken->enclosing.count]]--;
}

uint64_t overtaken_calls_discount(struct overtaken_calls *overtaken, struct ledger *ledger,
                                  const struct flow_thread *thread, const struct flow_event *event)
{
    const struct flow_run *run = thread->run;
    const struct span_calls *found = calls_of(overtaken, ledger->store, run);
    const struct span_bundle *bundle =
        span_calls_find(found, (uint32_t)(event - run->flow->events));
    uint64_t held = thread->now - event[-1].time, outermost = 0;
    for (uint32_t i = 0; bundle && i < bundle->count; i++) {
        const struct bundled_call *call = &found->calls.items[bundle->first + i];
        if (call->start >= held)
            break;
        uint64_t lost = LESSER(held - call->start, call->duration);
        leave_to_depth(overtaken, call->depth);
        totals_of_function(ledger->totals, call->function)->self -= lost;
        if (call->depth)
            totals_of_function(ledger->totals, *vector_last(&overtaken->enclosing))->self += lost;
        else
            outermost += lost;
        vector_cover(&overtaken->open, call->function);
        if (!overtaken->open.items[call->function]++)
            call_stack_add_total(ledger, thread->stack, call->function, -lost);
        vector_push(&overtaken->enclosing, call->function);
    }
    leave_to_depth(overtaken, 0);
    return outermost;
}

void overtaken_calls_free(struct overtaken_calls *overtaken)
{
    fold_free(overtaken->fold);
    vector_free(&overtaken->traits);
    vector_free(&overtaken->enclosing);
    vector_free(&overtaken->open);
}
