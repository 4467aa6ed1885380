#include "reconstruct/totals.h"

#include "base/memory.h"

uint64_t totals_gap_count(const struct totals *totals)
{
    uint64_t count = 0;
    for (size_t cause = 0; cause < GAP_CAUSES; cause++)
        count += totals->gaps[cause];
    return count;
}

void totals_add(struct totals *totals, const struct totals *more)
{
    totals->instructions += more->instructions;
    totals->calls += more->calls;
    totals->returns += more->returns;
    totals->exceptions += more->exceptions;
    totals->repairs += more->repairs;
    totals->clamped_times += more->clamped_times;
    for (size_t id = 0; id < COUNT_OF(totals->instructions_by_trace_id); id++)
        totals->instructions_by_trace_id[id] += more->instructions_by_trace_id[id];
    for (size_t cause = 0; cause < GAP_CAUSES; cause++)
        totals->gaps[cause] += more->gaps[cause];
    for (uint32_t id = 0; id < more->functions.count; id++) {
        const struct function_totals *added = &more->functions.items[id];
        struct function_totals *function = totals_of_function(totals, id);
        function->calls += added->calls;
        function->total += added->total;
        function->self += added->self;
        function->gaps += added->gaps;
        histogram_merge(&function->durations, &added->durations);
    }
}

void totals_free(struct totals *totals)
{
    VECTOR_EACH (function, &totals->functions)
        histogram_free(&function->durations);
    vector_free(&totals->functions);
}
