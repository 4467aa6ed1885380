#include "reconstruct/survey/span_calls.h"

#include "base/memory.h"

#define SHRINK(vector)                                                                             \
    ((vector)->capacity = (vector)->count + 1,                                                     \
     (vector)->items =                                                                             \
         xreallocarray((vector)->items, (vector)->capacity, sizeof *(vector)->items))

const struct span_bundle *span_calls_find(const struct span_calls *calls, uint32_t flow_index)
{
    size_t low = 0, high = calls->bundles.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct span_bundle *bundle = &calls->bundles.items[middle];
        if (bundle->flow_index == flow_index)
            return bundle;
        if (bundle->flow_index < flow_index)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/* What is inside a short call is short, so no depth changes. */
void span_calls_thin(struct span_calls *calls, uint64_t min_duration)
{
    uint32_t kept = 0;
    size_t kept_bundles = 0;
    VECTOR_EACH (bundle, &calls->bundles) {
        uint32_t first = kept;
        for (uint32_t i = bundle->first; i < bundle->first + bundle->count; i++) {
            if (calls->calls.items[i].duration < min_duration)
                continue;
            if (calls->details.count)
                calls->details.items[kept] = calls->details.items[i];
            calls->calls.items[kept++] = calls->calls.items[i];
        }
        if (kept > first)
            calls->bundles.items[kept_bundles++] =
                (struct span_bundle){bundle->time, bundle->flow_index, first, kept - first};
    }
    calls->bundles.count = kept_bundles;
    calls->calls.count = kept;
    calls->details.count = calls->details.count ? kept : 0;
    SHRINK(&calls->bundles);
    SHRINK(&calls->calls);
    SHRINK(&calls->details);
}

size_t span_calls_size(const struct span_calls *calls)
{
    return sizeof *calls + calls->bundles.capacity * sizeof *calls->bundles.items +
           calls->calls.capacity * sizeof *calls->calls.items +
           calls->details.capacity * sizeof *calls->details.items;
}

void span_calls_free(struct span_calls *calls)
{
    if (!calls)
        return;
    vector_free(&calls->bundles);
    vector_free(&calls->calls);
    vector_free(&calls->details);
    free(calls);
}
