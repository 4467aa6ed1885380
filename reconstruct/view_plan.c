/* Counts what a view holds, and finds the least duration at which it fits its budget. */
#include "base/memory.h"
#include "reconstruct/view.h"

struct slice_counter {
    struct timeline_sink sink;
    struct timeline *timeline;
    const struct view *view;
    struct histogram durations;
    uint64_t other_events;
};

static void count_slices(struct timeline_sink *sink, const struct timeline_event *events,
                         size_t count)
{
    struct slice_counter *counter = (struct slice_counter *)sink;
    struct track *tracks = counter->timeline->tracks.items;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        struct track *track = &tracks[event->track];
        counter->other_events += event->kind > TIMELINE_LEAVE && event->kind != TIMELINE_BUNDLE;
        if (event->kind == TIMELINE_ENTER)
            histogram_add(&counter->durations, event->duration);
        else if (event->kind == TIMELINE_BUNDLE)
            bundle_count_durations(event->calls, event->name, &counter->durations);
        else if (event->kind == TIMELINE_GO_START && !track->selected)
            track->selected = view_selects_track(counter->view, track) &&
                              view_selects_place(counter->view, &tracks[event->thread], -1);
    }
}

bool view_plan(struct timeline *timeline, const struct view *view, struct view_plan *plan,
               struct error *error)
{
    *plan = (struct view_plan){
        .from = GREATER(view->from, timeline->start),
        .until = view->until ? LESSER(view->until, timeline->end) : timeline->end,
        .min_duration = GREATER(view->min_duration, timeline->min_duration),
    };
    /* With --tid, a goroutine is selected by running there. */
    VECTOR_EACH (track, &timeline->tracks)
        track->selected =
            view_selects_track(view, track) && !(track_is_scheduled(track) && view->tids.ids.count);

    struct slice_counter counter = {{count_slices}, timeline, view, {0}, 0};
    struct timeline_sink *sink = &counter.sink;
    bool succeeded = view_play(timeline, view, plan, &sink, 1, error);
    /* A state can bring a slice on its thread, or the start of an arrow. An export can add two
     * caveats of its own. */
    plan->other_slices = 2 * counter.other_events + timeline->caveats.count + 2;
    uint64_t budget = view->max_slices - LESSER(plan->other_slices, view->max_reserve);
    uint64_t threshold = view->max_slices ? histogram_threshold(&counter.durations, budget) : 0;
    plan->min_duration = GREATER(plan->min_duration, threshold);
    plan->thinned = plan->min_duration > view->min_duration;
    for (uint32_t i = 0; i < counter.durations.length; i++)
        if (histogram_bucket_start(counter.durations.first + i) >= threshold)
            plan->slices += counter.durations.counts[i];
    histogram_free(&counter.durations);
    return succeeded;
}
