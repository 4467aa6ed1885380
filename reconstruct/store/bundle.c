/* Nesting is too irregular to branch on, so these loops keep a number for each depth instead. */
#include "reconstruct/store/bundle.h"

#include "base/memory.h"

#include "reconstruct/view.h"
#include <stdbool.h>
#include <string.h>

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
            passes = view_overlaps(filter.from, filter.until, start, end);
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

/* What is inside a short call is short, so no depth changes. */
static size_t keep_long_calls(const struct bundled_call *calls, size_t count, uint64_t min_duration,
                              struct bundled_call *kept)
{
    struct bundled_call *next = kept;
    for (size_t i = 0; i < count; i++) {
        *next = calls[i];
        next += calls[i].duration >= min_duration;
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
    if (is_inside && !filter->traits && !filter->origin && !calls->depth &&
        filter->max_depth >= count)
        return keep_long_calls(calls, count, filter->min_duration, kept);
    return is_inside ? filter_calls(calls, count, *filter, kept, scratch->by_depth.items, false)
                     : filter_calls(calls, count, *filter, kept, scratch->by_depth.items, true);
}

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
