#include "export/viewer/rehearsal.h"

#include "base/memory.h"
#include "export/viewer/drawing.h"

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

/* Draws without painting, and counts each slice under the duration that decides whether it is kept.
 */
struct rehearsal {
    struct timeline_sink sink;
    struct drawing *drawing;
    uint64_t *wait_durations; /* of each track's last wait, until its next event */
    struct histogram *durations;
};

static void rehearse(struct timeline_sink *sink, const struct timeline_event *events, size_t count)
{
    struct rehearsal *rehearsal = (struct rehearsal *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        uint64_t before = drawing_slices(rehearsal->drawing);
        drawing_add(rehearsal->drawing, event, 1);
        if (event->kind == TIMELINE_BUNDLE) {
            uint64_t drawn = drawing_slices(rehearsal->drawing) - before;
            bundle_count_durations(event->calls, LESSER(drawn, event->call_count),
                                   rehearsal->durations);
            continue;
        }
        uint64_t *wait = &rehearsal->wait_durations[event->track];
        uint64_t duration = GREATER(event->duration, *wait);
        *wait = event->kind == TIMELINE_GO_BLOCK ? event->duration : 0;
        if (event->kind != TIMELINE_GAP && event->kind != TIMELINE_NOTE)
            for (uint64_t after = drawing_slices(rehearsal->drawing); before < after; before++)
                histogram_add(rehearsal->durations, duration);
    }
}

uint64_t rehearsal_count_slices(const struct query *query, const struct row_budget *rows,
                                struct histogram *durations)
{
    struct painter painter = {skip_label, skip_process, skip_row, skip_begin,
                              skip_end,   skip_count,   NULL};
    struct export_settings settings = {
        query->timeline, &query->plan, .thinning = query->plan.thinned ? "" : NULL,
        .crowding = rows->left_out ? "" : NULL, .rowless = rows->rowless};
    struct rehearsal rehearsal = {{rehearse},
                                  drawing_new(&settings, &painter),
                                  xcalloc(query->timeline->tracks.count, sizeof(uint64_t)),
                                  durations};
    query_play(query, &rehearsal.sink);
    uint64_t slices = drawing_slices(rehearsal.drawing);
    drawing_free(rehearsal.drawing);
    free(rehearsal.wait_durations);
    return slices;
}
