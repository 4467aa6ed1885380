/* Adds what only the runtime knows to the timeline of a branch trace. */
#include "base/memory.h"
#include "reconstruct/join/go_trace.h"
#include "reconstruct/join/import.h"
#include "reconstruct/join/reassign_goroutines.h"

static bool is_annotation(const struct timeline_event *event)
{
    if (event->kind == TIMELINE_RANGE_BEGIN || event->kind == TIMELINE_RANGE_END)
        return event->detail == RANGE_TASK || event->detail == RANGE_REGION;
    return event->kind == TIMELINE_NOTE || event->kind == TIMELINE_COUNTER;
}

static uint32_t runtime_track(const struct join *join)
{
    struct timeline *timeline = join->hardware.timeline;
    struct track runtime = {.kind = TRACK_RUNTIME, .pid = join->pid};
    VECTOR_EACH (track, &timeline->tracks) {
        if (track->pid != join->pid)
            continue;
        if (track->kind == TRACK_RUNTIME)
            return (uint32_t)(track - timeline->tracks.items);
        runtime.process_name = track->process_name;
    }
    return timeline_add_track(timeline, runtime);
}

static bool merge(const struct join *join, struct error *error)
{
    const struct steps *software = &join->software;
    uint32_t *tracks = xcalloc(software->track_count, sizeof *tracks);
    bool succeeded = reassign_goroutines(join, tracks, error);
    for (uint32_t i = 1; i < software->track_count; i++) {
        if (steps_track(software, i)->kind == TRACK_THREAD)
            tracks[i] = software->threads[i].partner;
        else if (steps_track(software, i)->kind == TRACK_RUNTIME)
            tracks[i] = runtime_track(join);
    }
    succeeded = succeeded && import_events(join, tracks, is_annotation, error);
    free(tracks);
    return succeeded;
}

bool go_trace_merge(struct store *store, struct error *error)
{
    struct join join;
    bool succeeded =
        join_open(&join, store->timeline, store->options.go_trace, &store->warnings, error) &&
        merge(&join, error);
    store->go_overlap = (struct go_overlap){join.clock, join.from, join.until};
    join_free(&join);
    return succeeded;
}
