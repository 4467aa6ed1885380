/* Nesting is too irregular to branch on, so these loops keep a number for each depth instead. */
#include "reconstruct/bundle.h"

#include "base/memory.h"

#include <stdbool.h>

/* The depth of whatever is inside a call that drops all. */
#define HIDDEN (UINT32_C(1) << 31)

static inline __attribute__((always_inline)) size_t
filter_calls(const struct bundled_call *calls, size_t count, struct bundle_filter filter,
             struct bundled_call *kept, uint32_t *new_depths, bool cuts)
{
    struct bundled_call *next = kept;
    uint32_t outermost = calls->depth;
    uint64_t max_depth = LESSER(filter.max_depth, HIDDEN);
    new_depths[0] = 0;
    for (size_t i = 0; i < count; i++) {
        struct bundled_call call = calls[i];
        call.start -= filter.origin;
        bool passes = true;
        if (cuts) {
            uint64_t start = GREATER(filter.time + call.start, filter.floor);
            uint64_t end = GREATER(filter.time + call.start + call.duration, filter.floor);
            passes = start <= filter.until && (end > filter.from || start >= filter.from);
            start = GREATER(start, filter.from);
            call.start = (uint32_t)(start - filter.floor);
            call.duration = (uint32_t)(LESSER(end, filter.until) - start);
        }
        unsigned traits = filter.traits ? filter.traits[call.function] : 0;
        uint32_t *depth = &new_depths[call.depth - outermost];
        call.depth = depth[0] | (traits & filter.drops_all ? HIDDEN : 0);
        passes &= call.duration >= filter.min_duration;
        passes &= call.depth < max_depth;
        passes &= !(traits & filter.drops_call);
        depth[1] = call.depth + passes;
        *next = call;
        next += passes;
    }
    return (size_t)(next - kept);
}

size_t bundle_filter(const struct bundled_call *calls, size_t count,
                     const struct bundle_filter *filter, struct bundled_call *kept,
                     struct bundle_scratch *scratch)
{
    vector_reserve(&scratch->by_depth, count + 1);
    bool is_inside = filter->floor == filter->time && filter->from <= filter->time &&
                     filter->until >= filter->time && filter->until - filter->time >= UINT32_MAX;
    return is_inside ? filter_calls(calls, count, *filter, kept, scratch->by_depth.items, false)
                     : filter_calls(calls, count, *filter, kept, scratch->by_depth.items, true);
}

void bundle_count_durations(const struct bundled_call *calls, size_t count,
                            struct histogram *durations)
{
    struct histogram local = *durations;
    for (size_t i = 0; i < count; i++) {
        uint32_t bucket = histogram_bucket(calls[i].duration);
        if (bucket - local.first >= local.length) {
            *durations = local;
            histogram_widen(durations, bucket);
            local = *durations;
        }
        local.counts[bucket - local.first]++;
        local.max = GREATER(local.max, calls[i].duration);
    }
    *durations = local;
}

uint32_t bundle_edges(const struct bundled_call *calls, size_t count, struct bundle_edge *edges,
                      struct bundle_scratch *scratch)
{
    uint32_t deepest = 0;
    for (size_t i = 0; i < count; i++)
        deepest = GREATER(deepest, calls[i].depth);
    scratch->by_depth.count = 0;
    vector_cover(&scratch->by_depth, deepest + 1);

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
    return deepest + 1;
}
