#include "decode/attribution.h"

#include "base/map.h"
#include "base/memory.h"

void attribution_init(struct attribution *attribution, struct walker *walker,
                      struct functions *functions)
{
    *attribution = (struct attribution){
        .walker = walker,
        .doubt_gap = functions_of_name(functions, "threads that shared a CPU cannot be told apart"),
        .disorder_gap = functions_of_name(
            functions, "a thread changed CPUs, and the trace has no time to put its runs in order"),
    };
}

void attribution_forget(struct attribution *attribution)
{
    attribution->last_asked = (struct time_slices){0};
    vector_free(&attribution->threads);
}

static void list_threads(struct attribution *attribution, struct time_slices slices)
{
    if (slices.first == attribution->last_asked.first && slices.end == attribution->last_asked.end)
        return;
    attribution->last_asked = slices;
    attribution->threads.count = 0;
    struct map seen = {0};
    for (const struct time_slice *slice = slices.first; slice != slices.end; slice++) {
        if (slice->tid != TID_IDLE && !map_get(&seen, (uint32_t)slice->tid, 0))
            vector_push(&attribution->threads, slice);
        if (slice + 1 != slices.end)
            map_set(&seen, (uint32_t)slice->tid, 0, true);
    }
    map_free(&seen);
}

const struct time_slice *attribution_choose(struct attribution *attribution,
                                            struct time_slices slices)
{
    list_threads(attribution, slices);
    const struct time_slice *sole =
        attribution->threads.count == 1 ? attribution->threads.items[0] : NULL;
    return sole && sole->tid != TID_UNKNOWN ? sole : NULL;
}

void attribution_gap(struct attribution *attribution, enum gap_cause cause, uint32_t description)
{
    struct walker *walker = attribution->walker;
    walker_emit(walker,
                (struct flow_event){.kind = FLOW_GAP, .detail = cause, .to_function = description});
    walker->gap = description;
    walker->block = NULL;
}

static bool report_slice(struct attribution *attribution, const struct time_slice *slice,
                         enum gap_cause cause, uint32_t description)
{
    struct walker *walker = attribution->walker;
    if (slice->tid <= 0 || slice->is_foreign)
        return false;
    if (attribution->is_dated)
        walker->time = GREATER(walker->time, slice->start);
    walker_switch(walker, slice->pid, (uint32_t)slice->tid, attribution->cpu);
    attribution_gap(attribution, cause, description);
    return true;
}

bool attribution_report(struct attribution *attribution, struct time_slices slices,
                        enum gap_cause cause, uint32_t description)
{
    bool has_reported = false;
    /* A thread can be traced on another CPU between two of its slices here. */
    if (attribution->is_dated) {
        for (const struct time_slice *slice = slices.first; slice != slices.end; slice++)
            has_reported |= report_slice(attribution, slice, cause, description);
        return has_reported;
    }
    list_threads(attribution, slices);
    VECTOR_EACH (slice, &attribution->threads)
        has_reported |= report_slice(attribution, *slice, cause, description);
    return has_reported;
}
