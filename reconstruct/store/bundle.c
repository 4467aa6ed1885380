/* Nesting is too irregular to branch on, so these loops keep a number for each depth instead. */
#include "reconstruct/store/bundle.h"

#include "base/memory.h"

#include <stdbool.h>
#include <string.h>

/* The same as histogram_bucket. Some processors take much longer to count leading zeros. */
static inline uint32_t bucket_of(uint32_t duration)
{
    double real = duration;
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return duration < 16 ? duration : (uint32_t)(bits >> 48) - (1023 + 3) * 16;
}

void bundle_count_durations(const struct bundled_call *calls, size_t count,
                            struct histogram *durations)
{
    uint32_t last_bucket = histogram_bucket(UINT32_MAX), longest = 0;
    if (durations->first || durations->length <= last_bucket) {
        histogram_widen(durations, 0);
        histogram_widen(durations, last_bucket);
    }
    uint64_t *counts = durations->counts;
    for (size_t i = 0; i < count; i++) {
        counts[bucket_of(calls[i].duration)]++;
        longest = GREATER(longest, calls[i].duration);
    }
    durations->max = GREATER(durations->max, longest);
}

uint32_t bundle_depth(const struct bundled_call *calls, size_t count)
{
    uint32_t deepest = 0;
    for (size_t i = 0; i < count; i++)
        deepest = GREATER(deepest, calls[i].depth);
    return deepest + 1;
}

void bundle_edges(const struct bundled_call *calls, size_t count, struct bundle_edge *edges,
                  struct bundle_scratch *scratch)
{
    scratch->by_depth.count = 0;
    vector_cover(&scratch->by_depth, count);

    /* Going backwards, a call is met after all those inside it. */
    uint32_t *edges_inside = scratch->by_depth.items;
    for (size_t i = count; i-- > 0;) {
        struct bundled_call call = calls[i];
        uint32_t inside = edges_inside[call.depth + 1];
        edges_inside[call.depth + 1] = 0;
        edges_inside[call.depth] += inside + 2;
        struct bundle_edge *beginning = &edges[2 * i - call.depth];
        beginning[0] = (struct bundle_edge){call.start, call.function, true};
        beginning[inside + 1] =
            (struct bundle_edge){call.start + call.duration, call.function, false};
    }
}
