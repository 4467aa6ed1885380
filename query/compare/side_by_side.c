#include "query/compare/side_by_side.h"

#include "base/memory.h"
#include "reconstruct/join/import.h"
#include "reconstruct/store/timeline_log.h"

enum {
    /* Viewers tell processes and threads apart by id. Linux gives out none as high as this. */
    ID_SHIFT = 10000000
};

static uint32_t *copy_tracks(const struct join *join)
{
    struct timeline *timeline = join->hardware.timeline;
    uint32_t *tracks = xcalloc(join->software.track_count, sizeof *tracks);
    uint32_t title = string_table_intern(&timeline->strings, "Go's software tracer");
    for (uint32_t i = 1; i < join->software.track_count; i++) {
        struct track track = *steps_track(&join->software, i);
        uint32_t partner = join->software.threads[i].partner;
        track.pid = (int32_t)((uint32_t)join->pid + ID_SHIFT);
        track.process_name = title;
        track.name = import_string(join, track.name);
        if (track.kind == TRACK_THREAD)
            track.id = (partner ? steps_track(&join->hardware, partner)->id : track.id) + ID_SHIFT;
        tracks[i] = timeline_add_track(timeline, track);
    }
    return tracks;
}

static int compare_times(const void *left, const void *right)
{
    const struct timeline_event *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->value, b->value);
}

static bool note_differences(const struct comparison *comparison, const uint32_t *tracks,
                             struct error *error)
{
    struct timeline *timeline = comparison->join->hardware.timeline;
    VECTOR(struct timeline_event) notes = {0};
    VECTOR_EACH (it, &comparison->differences) {
        const struct step *step = it->hardware ? it->hardware : it->software;
        uint32_t track = step->goroutine ? step->goroutine : step->thread;
        char *name = xasprintf("difference: %s", difference_kind_name(it->kind));
        vector_push(&notes,
                    (struct timeline_event){.kind = TIMELINE_NOTE,
                                            .time = it->time,
                                            .value = notes.count,
                                            .track = it->hardware ? track : tracks[track],
                                            .name = string_table_intern(&timeline->strings, name),
                                            .text = string_table_intern(
                                                &timeline->strings, step_kind_name(step->kind))});
        free(name);
    }
    vector_sort(&notes, compare_times);
    struct timeline_log *log = timeline_log_new(timeline);
    VECTOR_EACH (note, &notes) {
        note->value = 0;
        timeline_log_append(log, note);
    }
    vector_free(&notes);
    return timeline_log_seal(log, error);
}

bool side_by_side(const struct comparison *comparison, struct error *error)
{
    uint32_t *tracks = copy_tracks(comparison->join);
    bool succeeded = import_events(comparison->join, tracks, NULL, error) &&
                     note_differences(comparison, tracks, error);
    free(tracks);
    return succeeded;
}
