#include "export/budget.h"

#include "base/memory.h"
#include "export/viewer/drawing.h"
#include "reconstruct/histogram.h"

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
                     uint64_t *threshold, struct error *error)
{
    struct painter painter = {skip_label, skip_process, skip_row, skip_begin, skip_end, skip_count};
    struct export_settings settings = {timeline, plan, .thinning = plan->thinned ? "" : NULL};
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

bool budget_fit_slices(struct timeline *timeline, const struct view *view, struct view_plan *plan,
                       struct error *error)
{
    /* At most, a frame also splits its thread's slice in two; and a state brings a slice on its
     * thread, or the start of an arrow. */
    uint64_t most = 2 * (plan->slices + plan->other_events) + timeline->caveats.count + 1;
    if (!view->max_slices || most <= view->max_slices)
        return true;
    for (;;) {
        uint64_t threshold;
        if (!try_plan(timeline, view, plan, &threshold, error))
            return false;
        if (!threshold)
            return true;
        plan->min_duration = threshold;
        plan->thinned = true;
    }
}
