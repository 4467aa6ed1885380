#include "query/picture/outline.h"

#include "base/memory.h"
#include "base/sorted.h"

enum {
    FIRST_STEPS = 1 << 20, /* of the recording's length, for the first resolution */
    MAX_INTERVALS = 2 << 20,
    MAX_INSTANTS = 1 << 20,
    CROWDED_STEPS = 1 << 14,
};

/* Returns whether the interval was added by itself. */
static bool append(struct track_outline *track, struct busy_interval interval, uint64_t resolution)
{
    struct busy_interval *last = track->intervals.count ? vector_last(&track->intervals) : NULL;
    if (!last || interval.start > last->end + resolution) {
        vector_push(&track->intervals, interval);
        return true;
    }
    last->end = GREATER(last->end, interval.end);
    last->busy = interval.busy;
    return false;
}

static void coarsen(struct outline *outline)
{
    outline->resolution = 4 * outline->resolution + 1;
    outline->interval_count = 0;
    for (size_t i = 0; i < outline->timeline->tracks.count; i++) {
        struct track_outline *track = &outline->tracks[i], fine = *track;
        memset(&track->intervals, 0, sizeof track->intervals);
        VECTOR_EACH (interval, &fine.intervals)
            outline->interval_count += append(track, *interval, outline->resolution);
        vector_free(&fine.intervals);
    }
}

static void add_busy(struct outline *outline, uint32_t number, uint64_t time, uint64_t duration)
{
    struct track_outline *track = &outline->tracks[number];
    uint64_t before = track->intervals.count ? vector_last(&track->intervals)->busy : 0;
    outline->interval_count +=
        append(track, (struct busy_interval){time, time + duration, before + GREATER(duration, 1)},
               outline->resolution);
    if (outline->interval_count > MAX_INTERVALS + outline->timeline->tracks.count)
        coarsen(outline);
}

static void add_work(struct outline *outline, const struct timeline_event *event, uint64_t duration)
{
    add_busy(outline, event->track, event->time, duration);
    outline->tracks[event->track].own_time += duration;
    if (event->thread && event->thread != event->track)
        add_busy(outline, event->thread, event->time, duration);
}

static void add_instant(struct outline *outline, const struct timeline_event *event)
{
    const struct timeline *timeline = outline->timeline;
    struct track_outline *track = &outline->tracks[event->track];
    const struct instant *last = track->instants.count ? vector_last(&track->instants) : NULL;
    bool is_fault = event->flags & TIMELINE_FAULT;
    /* A fault inside the handler of another is its effect. */
    if (is_fault &&
        event->time >= outline->fault.time + outline->fault.duration + (outline->fault.track > 0))
        outline->fault = *event;
    if (outline->instant_count >= MAX_INSTANTS && !is_fault && last && last->kind == event->kind &&
        event->time - last->time < (timeline->end - timeline->start) / CROWDED_STEPS) {
        outline->lacks_instants = true;
        return;
    }
    outline->instant_count++;
    uint64_t value = event->kind == TIMELINE_COUNTER ? event->value
                     : event->kind == TIMELINE_NOTE  ? event->text
                                                     : event->duration;
    vector_push(&track->instants, (struct instant){event->time, value, event->name, event->kind,
                                                   event->detail, event->flags});
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct outline *outline = (struct outline *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        bool is_work = outline->has_flow ? event->kind == TIMELINE_STRETCH
                                         : event->kind == TIMELINE_ENTER ||
                                               activity_after(event) == ACTIVITY_RUNNING;
        if (is_work && !(event->flags & TIMELINE_FAULT))
            add_work(outline, event, event->duration);
        else if (event->kind == TIMELINE_SAMPLE)
            add_work(outline, event, outline->sample_interval);
        else if (event->kind == TIMELINE_RANGE_BEGIN && event->detail <= RANGE_STOP_THE_WORLD)
            add_busy(outline, event->track, event->time, event->duration);
        else if (event->kind == TIMELINE_GAP || event->kind == TIMELINE_NOTE ||
                 event->kind == TIMELINE_COUNTER ||
                 (event->kind == TIMELINE_ENTER && event->flags & TIMELINE_FAULT))
            add_instant(outline, event);
    }
}

static int compare_instants(const void *a, const void *b)
{
    return COMPARE(((const struct instant *)a)->time, ((const struct instant *)b)->time);
}

void outline_make(struct outline *outline, const struct store *store)
{
    const struct timeline *timeline = store->timeline;
    *outline = (struct outline){{take_events},
                                timeline,
                                xcalloc(timeline->tracks.count, sizeof *outline->tracks),
                                .resolution = (timeline->end - timeline->start) / FIRST_STEPS,
                                .sample_interval = store->sample_interval,
                                .has_flow = store->spans || store->sample_interval};
    VECTOR_EACH (log, &timeline->logs)
        log_play(*log,
                 log_all(LOG_FLOW | LOG_STATES | LOG_FAULTS | (outline->has_flow ? 0 : LOG_CALLS)),
                 &outline->sink);
    for (size_t i = 0; timeline->logs.count > 1 && i < timeline->tracks.count; i++)
        vector_sort(&outline->tracks[i].instants, compare_instants);
}

void outline_free(struct outline *outline)
{
    for (size_t i = 0; outline->tracks && i < outline->timeline->tracks.count; i++) {
        vector_free(&outline->tracks[i].intervals);
        vector_free(&outline->tracks[i].instants);
    }
    free(outline->tracks);
}

uint64_t outline_busy_by(const struct track_outline *track, uint64_t time, size_t *hint)
{
    const struct busy_interval *intervals = track->intervals.items;
    if (*hint < track->intervals.count && intervals[*hint].start <= time)
        *hint = COUNT_UP_TO(&track->intervals, start, time);
    if (!*hint)
        return 0;
    const struct busy_interval *last = &intervals[*hint - 1];
    uint64_t before = *hint > 1 ? last[-1].busy : 0;
    if (time >= last->end)
        return last->busy;
    return before + (uint64_t)((double)(last->busy - before) * (double)(time - last->start) /
                               (double)(last->end - last->start));
}
