/* Logs the gaps on a stack's track. What they do to its frames is settled when flow resumes. */
#include "reconstruct/stacks/call_stack.h"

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
        stack->gap_leaves = timeline_log_slot(ledger->log);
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
