#include "reconstruct/store/totals.h"

#include "base/memory.h"

uint64_t totals_gap_count(const struct totals *totals)
{
    uint64_t count = 0;
    for (size_t cause = 0; cause < GAP_CAUSES; cause++)
        count += totals->gaps[cause];
    return count;
}

void totals_free(struct totals *totals)
{
    VECTOR_EACH (function, &totals->functions)
        histogram_free(&function->durations);
    vector_free(&totals->functions);
    allocation_sites_free(&totals->allocations);
}
