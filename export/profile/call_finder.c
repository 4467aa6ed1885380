#include "export/profile/call_finder.h"

#include "base/memory.h"
#include "export/names.h"

bool call_is(const struct call *call, const struct timeline *timeline,
             const struct timeline_event *event)
{
    /* A window makes the callers begin with the call, but their entries are unseen. */
    return event->time == call->time && event->duration == call->duration &&
           (call->has_unseen_entry || !(event->flags & TIMELINE_UNSEEN_ENTRY)) &&
           track_compare(&call->track, &timeline->tracks.items[event->track]) == 0 &&
           name_fit(call->function, functions_get(timeline->functions, event->name)->name) ==
               call->fit;
}

static int compare_starts(const void *a, const void *b)
{
    const struct call *left = a, *right = b;
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->order, right->order);
}

static uint64_t distance(const struct call_finder *finder, uint64_t duration)
{
    return GREATER(duration, finder->target) - LESSER(duration, finder->target);
}

static void consider(struct call_finder *finder, const struct timeline_event *event)
{
    struct call call = {.function = finder->pattern.text,
                        .fit = finder->pattern.match.best,
                        .track = finder->timeline->tracks.items[event->track],
                        .time = event->time,
                        .duration = event->duration,
                        .order = finder->count++,
                        .has_unseen_entry = event->flags & TIMELINE_UNSEEN_ENTRY};
    finder->sum += event->duration;
    if (event->certainty != CERTAINTY_GUESSED) {
        finder->min = LESSER(finder->min, event->duration);
        histogram_add(&finder->durations, event->duration);
    } else {
        finder->guessed++;
        if (!finder->nth)
            return;
    }
    if (!finder->nth && finder->best.count) {
        if (distance(finder, call.duration) < distance(finder, finder->best.items[0].duration))
            finder->best.items[0] = call;
        return;
    }
    /* Calls come only roughly in order of time, so the earliest are kept and sorted. */
    vector_push(&finder->best, call);
    if (finder->nth && finder->best.count / 2 > finder->nth) {
        vector_sort(&finder->best, compare_starts);
        finder->best.count = finder->nth;
    }
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct call_finder *finder = (struct call_finder *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++)
        if (event->kind == TIMELINE_ENTER && pattern_matches(&finder->pattern, event->name))
            consider(finder, event);
}

bool call_finder_init(struct call_finder *finder, const struct timeline *timeline,
                      const char *function, struct error *error)
{
    *finder = (struct call_finder){
        .sink = {take_events},
        .target = UINT64_MAX,
        .min = UINT64_MAX,
        .timeline = timeline,
        .pattern = {.functions = timeline->functions, .text = function},
    };
    return pattern_resolve(&finder->pattern, error);
}

bool call_finder_result(struct call_finder *finder, struct call *call)
{
    size_t index = finder->nth ? finder->nth - 1 : 0;
    if (index >= finder->best.count)
        return false;
    vector_sort(&finder->best, compare_starts);
    *call = finder->best.items[index];
    return true;
}

void call_finder_free(struct call_finder *finder)
{
    histogram_free(&finder->durations);
    pattern_free(&finder->pattern);
    vector_free(&finder->best);
}
