#include "query/budget.h"

#include "base/memory.h"
#include "query/folded/folded_calls.h"

enum {
    CHECK_INTERVAL = 4096,  /* calls between two looks at whether the budget is spent */
    LARGE_BUDGET = 1000000, /* below it, a rehearsal costs little */
    MIN_GOROUTINES_WITH_ROWS = 2000,
    SLICES_FOR_EACH_GOROUTINE = 1000, /* a larger budget allows more */
};

struct call_count {
    struct timeline_sink sink;
    struct query *query;
    struct histogram durations;
    uint64_t other_events, unchecked;
};

static void count_calls(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct call_count *counted = (struct call_count *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind == TIMELINE_ENTER)
            histogram_add(&counted->durations, event->duration);
        else if (event->kind == TIMELINE_BUNDLE)
            bundle_count_durations(event->calls, event->call_count, &counted->durations);
        else
            counted->other_events += event->kind != TIMELINE_LEAVE;
        counted->unchecked += event->kind == TIMELINE_BUNDLE ? event->call_count : 1;
    }
    /* What is too short by now will be too short in the end, so the workers can drop it. */
    struct query *query = counted->query;
    if (counted->unchecked < CHECK_INTERVAL || !query->folded)
        return;
    counted->unchecked = 0;
    folded_calls_raise_min_duration(
        query->folded, histogram_threshold(&counted->durations, query->view.max_slices));
}

/* With no filter, the store's totals give a duration that the calls which fit will all reach. */
static uint64_t least_threshold(const struct query *query)
{
    const struct view *view = &query->view;
    if (!query->folded || view_is_filtered(view) || view->max_depth || view->only_track ||
        view->cast)
        return 0;
    unsigned doubts = TRAIT_UNWANTED | (view->shows_runtime ? 0 : TRAIT_MAY_BE_SCHEDULER);
    struct histogram shown = {0};
    for (uint32_t id = 0; id < query->store->totals.functions.count; id++)
        if (!(query->traits[id] & doubts))
            histogram_merge(&shown, &query->store->totals.functions.items[id].durations);
    uint64_t threshold = histogram_threshold(&shown, view->max_slices);
    histogram_free(&shown);
    return threshold;
}

void budget_fit_calls(struct query *query)
{
    const struct view *view = &query->view;
    struct view_plan *plan = &query->plan;
    plan->min_duration = GREATER(plan->min_duration, least_threshold(query));
    if (query->folded) {
        folded_calls_keep(query->folded);
        folded_calls_raise_min_duration(query->folded, plan->min_duration);
    }
    struct call_count counted = {{count_calls}, .query = query};
    query_play(query, &counted.sink);
    /* A state can bring a slice on its thread, or the start of an arrow. An export can add two
     * caveats of its own. */
    plan->other_slices = 2 * counted.other_events + query->timeline->caveats.count + 2;
    uint64_t threshold = histogram_threshold(
        &counted.durations, view->max_slices - LESSER(plan->other_slices, view->max_reserve));
    plan->min_duration = GREATER(plan->min_duration, threshold);
    plan->thinned = plan->min_duration > view->min_duration;
    for (uint32_t i = 0; i < counted.durations.length; i++)
        if (histogram_bucket_start(counted.durations.first + i) >= threshold)
            plan->slices += counted.durations.counts[i];
    histogram_free(&counted.durations);
}

struct runner {
    uint32_t track; /* 0 if the view has nothing of it */
    uint64_t time;
};

struct race {
    struct timeline_sink sink;
    const bool *selected;
    struct runner *runners; /* by track */
};

static void time_runners(struct timeline_sink *sink, const struct timeline_event *events,
                         size_t count)
{
    struct race *race = (struct race *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (!is_goroutine_state(event) || !race->selected[event->track])
            continue;
        race->runners[event->track].track = event->track;
        if (activity_has_thread(activity_after(event)))
            race->runners[event->track].time += event->duration;
    }
}

static int compare_runners(const void *a, const void *b)
{
    const struct runner *left = a, *right = b;
    if (left->time != right->time)
        return COMPARE(right->time, left->time);
    return !left->track || !right->track ? COMPARE(right->track, left->track)
                                         : COMPARE(left->track, right->track);
}

struct row_budget budget_fit_rows(const struct query *query)
{
    uint64_t max_slices = query->view.max_slices;
    size_t count = query->timeline->tracks.count;
    struct row_budget rows = {
        .kept = GREATER(max_slices / SLICES_FOR_EACH_GOROUTINE, MIN_GOROUTINES_WITH_ROWS)};
    if (!max_slices || count <= rows.kept)
        return rows;
    struct race race = {{time_runners}, query->plan.selected, xcalloc(count, sizeof *race.runners)};
    query_play_states(query, &race.sink);
    qsort(race.runners, count, sizeof *race.runners, compare_runners);
    rows.rowless = xcalloc(count, sizeof *rows.rowless);
    for (size_t i = rows.kept; i < count && race.runners[i].track; i++, rows.left_out++)
        rows.rowless[race.runners[i].track] = true;
    free(race.runners);
    return rows;
}

/* The threshold to try next, or 0 if the plan fits or cannot be made to. */
static uint64_t try_plan(const struct query *query, const struct row_budget *rows,
                         slice_counter *count)
{
    const struct view_plan *plan = &query->plan;
    struct histogram durations = {0};
    uint64_t slices = count(query, rows, &durations), max_slices = query->view.max_slices;
    uint64_t fixed = slices - histogram_count(&durations) + !plan->thinned, threshold = 0;
    if (slices > max_slices && fixed < max_slices && plan->min_duration <= durations.max)
        threshold = GREATER(histogram_threshold(&durations, max_slices - fixed),
                            histogram_bucket_start(histogram_bucket(plan->min_duration) + 1));
    histogram_free(&durations);
    return threshold;
}

uint64_t budget_max_reserve(uint64_t max_slices)
{
    return max_slices < LARGE_BUDGET ? 0 : max_slices / 12;
}

static bool surely_holds(const struct query *query)
{
    /* A frame of a scheduler or a handler can split the slice of the goroutine on its thread. */
    bool splits = false;
    VECTOR_EACH (track, &query->timeline->tracks)
        splits |= track->kind == TRACK_TASK ||
                  (track->kind == TRACK_GOROUTINE && query->view.shows_runtime);
    /* The row of a path is not in the plan's counts. */
    return !query->view.max_slices ||
           (!query->view.cast &&
            (1 + splits) * query->plan.slices + query->plan.other_slices <= query->view.max_slices);
}

void budget_fit_slices(struct query *query, const struct row_budget *rows, slice_counter *count)
{
    if (surely_holds(query))
        return;
    for (uint64_t threshold; (threshold = try_plan(query, rows, count));) {
        query->plan.min_duration = threshold;
        query->plan.thinned = true;
    }
}
