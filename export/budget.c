#include "export/budget.h"

#include "base/memory.h"
#include "export/names.h"
#include "export/viewer/drawing.h"
#include "reconstruct/store/histogram.h"

enum {
    LARGE_BUDGET = 1000000, /* below it, a rehearsal costs little */
    MIN_GOROUTINES_WITH_ROWS = 2000,
    SLICES_FOR_EACH_GOROUTINE = 1000, /* a larger budget allows more */
};

struct runner {
    uint32_t track; /* 0 if the view has nothing of it */
    uint64_t time;
};

struct race {
    struct timeline_sink sink;
    const struct track *tracks;
    struct runner *runners; /* by track */
};

static void time_runners(struct timeline_sink *sink, const struct timeline_event *events,
                         size_t count)
{
    struct race *race = (struct race *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (!is_goroutine_state(event) || !race->tracks[event->track].selected)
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

bool budget_fit_rows(struct timeline *timeline, const struct view *view,
                     const struct view_plan *plan, struct row_budget *rows, struct error *error)
{
    size_t count = timeline->tracks.count;
    rows->kept = GREATER(view->max_slices / SLICES_FOR_EACH_GOROUTINE, MIN_GOROUTINES_WITH_ROWS);
    if (!view->max_slices || count <= rows->kept)
        return true;
    struct race race = {
        {time_runners}, timeline->tracks.items, xcalloc(count, sizeof *race.runners)};
    bool played = view_play(timeline, view, plan, (struct timeline_sink *[]){&race.sink}, 1, error);
    qsort(race.runners, count, sizeof *race.runners, compare_runners);
    rows->rowless = xcalloc(count, sizeof *rows->rowless);
    for (size_t i = rows->kept; i < count && race.runners[i].track; i++, rows->left_out++)
        rows->rowless[race.runners[i].track] = true;
    free(race.runners);
    return played;
}

static void skip_label(struct painter *painter, struct label label)
{
    (void)painter, (void)label;
}

static void skip_process(struct painter *painter, int32_t pid, const char *name)
{
    (void)painter, (void)pid, (void)name;
}

static void skip_row(struct painter *painter, const struct row *row, const char *name)
{
    (void)painter, (void)row, (void)name;
}

static void skip_begin(struct painter *painter, const struct row *row, uint32_t label,
                       const struct extras *extras)
{
    (void)painter, (void)row, (void)label, (void)extras;
}

static void skip_end(struct painter *painter, const struct row *row, uint32_t label)
{
    (void)painter, (void)row, (void)label;
}

static void skip_count(struct painter *painter, const struct row *row, uint32_t label,
                       uint64_t value)
{
    (void)painter, (void)row, (void)label, (void)value;
}

/* Draws with no ink, and books each slice to the duration that earned it a place. */
struct rehearsal {
    struct timeline_sink sink;
    struct drawing *drawing;
    uint64_t *wait_durations; /* of each track's last wait, until its next event */
    struct histogram durations;
};

static void rehearse(struct timeline_sink *sink, const struct timeline_event *events, size_t count)
{
    struct rehearsal *rehearsal = (struct rehearsal *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        uint64_t before = drawing_slices(rehearsal->drawing);
        drawing_add(rehearsal->drawing, event, 1);
        if (event->kind == TIMELINE_BUNDLE) {
            uint64_t drawn = drawing_slices(rehearsal->drawing) - before;
            bundle_count_durations(event->calls, LESSER(drawn, event->name), &rehearsal->durations);
            continue;
        }
        uint64_t *wait = &rehearsal->wait_durations[event->track];
        uint64_t duration = GREATER(event->duration, *wait);
        *wait = event->kind == TIMELINE_GO_BLOCK ? event->duration : 0;
        if (event->kind != TIMELINE_GAP && event->kind != TIMELINE_NOTE)
            for (uint64_t after = drawing_slices(rehearsal->drawing); before < after; before++)
                histogram_add(&rehearsal->durations, duration);
    }
}

/* Gives the threshold to try next, or 0 if the plan fits or cannot be made to. */
static bool try_plan(struct timeline *timeline, const struct view *view, struct view_plan *plan,
                     const struct row_budget *rows, uint64_t *threshold, struct error *error)
{
    struct painter painter = {skip_label, skip_process, skip_row, skip_begin,
                              skip_end,   skip_count,   NULL};
    struct export_settings settings = {timeline, plan, .thinning = plan->thinned ? "" : NULL,
                                       .crowding = rows->left_out ? "" : NULL,
                                       .rowless = rows->rowless};
    struct rehearsal rehearsal = {
        .sink = {rehearse},
        .drawing = drawing_new(&settings, &painter),
        .wait_durations = xcalloc(timeline->tracks.count, sizeof(uint64_t)),
    };
    bool played =
        view_play(timeline, view, plan, (struct timeline_sink *[]){&rehearsal.sink}, 1, error);
    uint64_t slices = drawing_slices(rehearsal.drawing);
    uint64_t fixed = slices - histogram_count(&rehearsal.durations) + !plan->thinned;
    *threshold = 0;
    if (slices > view->max_slices && fixed < view->max_slices &&
        plan->min_duration <= rehearsal.durations.max)
        *threshold = GREATER(histogram_threshold(&rehearsal.durations, view->max_slices - fixed),
                             histogram_bucket_start(histogram_bucket(plan->min_duration) + 1));
    drawing_free(rehearsal.drawing);
    histogram_free(&rehearsal.durations);
    free(rehearsal.wait_durations);
    return played;
}

uint64_t budget_max_reserve(uint64_t max_slices)
{
    return max_slices < LARGE_BUDGET ? 0 : max_slices / 12;
}

static bool surely_holds(const struct timeline *timeline, const struct view *view,
                         const struct view_plan *plan, bool shows_runtime)
{
    /* A frame of a scheduler or a handler can split the slice of the goroutine on its thread. */
    bool splits = false;
    VECTOR_EACH (track, &timeline->tracks)
        splits |= track->kind == TRACK_TASK || (track->kind == TRACK_GOROUTINE && shows_runtime);
    return !view->max_slices ||
           (1 + splits) * plan->slices + plan->other_slices <= view->max_slices;
}

bool budget_fit_slices(struct timeline *timeline, const struct view *view, struct view_plan *plan,
                       const struct row_budget *rows, bool shows_runtime, struct error *error)
{
    if (surely_holds(timeline, view, plan, shows_runtime))
        return true;
    for (;;) {
        uint64_t threshold;
        if (!try_plan(timeline, view, plan, rows, &threshold, error))
            return false;
        if (!threshold)
            return true;
        plan->min_duration = threshold;
        plan->thinned = true;
    }
}
