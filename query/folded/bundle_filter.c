/* Nesting is too irregular to branch on, so the loop keeps a number for each depth instead. */
#include "query/folded/bundle_filter.h"

#include "base/memory.h"

/* The depth of whatever is inside a call of Go's scheduler. */
#define HIDDEN (UINT32_C(1) << 31)

struct filter {
    uint64_t time;  /* that the calls count from */
    uint64_t floor; /* earlier times are raised to it, and the result counts from it */
    uint64_t from, until, min_duration, max_depth;
    const uint8_t *traits;
    uint8_t hides_all; /* the traits that leave out a call and all inside it */
    uint32_t *new_depths, *origins;
};

static inline __attribute__((always_inline)) size_t filter_calls(const struct found_calls *found,
                                                                 struct filter filter,
                                                                 struct bundled_call *kept,
                                                                 bool cuts)
{
    size_t count = 0;
    filter.new_depths[0] = 0;
    for (size_t i = 0; i < found->count; i++) {
        struct bundled_call call = found->calls[i];
        bool passes = true;
        if (cuts) {
            uint64_t start = GREATER(filter.time + call.start, filter.floor);
            uint64_t end = GREATER(filter.time + call.start + call.duration, filter.floor);
            passes = view_overlaps(filter.from, filter.until, start, end);
            start = GREATER(start, filter.from);
            call.start = (uint32_t)(start - filter.floor);
            call.duration = (uint32_t)(LESSER(end, filter.until) - start);
        }
        unsigned traits = filter.traits[call.function];
        uint32_t *depth = &filter.new_depths[call.depth];
        call.depth = depth[0] | (traits & filter.hides_all ? HIDDEN : 0);
        passes &= call.duration >= filter.min_duration;
        passes &= call.depth < filter.max_depth;
        passes &= !(traits & TRAIT_UNWANTED);
        depth[1] = call.depth + passes;
        kept[count] = call;
        if (filter.origins)
            filter.origins[count] = (uint32_t)i;
        count += passes;
    }
    return count;
}

size_t bundle_filter(const struct query *query, const struct timeline_event *event,
                     const struct found_calls *found, uint64_t max_depth, struct bundled_call *kept,
                     uint32_t *origins, struct bundle_scratch *scratch)
{
    vector_reserve(&scratch->by_depth, found->count + 1);
    bool hides_scheduler = event->track == event->thread && !query->view.shows_runtime;
    struct filter filter = {.time = found->time,
                            .floor = event->time,
                            .from = query->plan.from,
                            .until = query->plan.until,
                            .min_duration = query->plan.min_duration,
                            .max_depth = LESSER(max_depth, HIDDEN),
                            .traits = query->traits,
                            .hides_all = hides_scheduler ? TRAIT_GO : 0,
                            .new_depths = scratch->by_depth.items,
                            .origins = origins};
    bool is_inside = filter.floor == filter.time && filter.from <= event->time &&
                     filter.until >= event->time + event->duration;
    return is_inside ? filter_calls(found, filter, kept, false)
                     : filter_calls(found, filter, kept, true);
}
