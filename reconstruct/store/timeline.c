#include "reconstruct/store/timeline.h"

#include "base/memory.h"
#include "reconstruct/store/timeline_log.h"

enum {
    BUNDLE_MEMORY = 72 << 20 /* holds a default export whole */
};

struct timeline *timeline_new(const struct recording *recording)
{
    struct timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->recording = recording;
    timeline->functions = functions_new();
    timeline_clear(timeline);
    VECTOR_EACH (caveat, &recording->caveats)
        timeline_add_caveat(timeline, *caveat);
    return timeline;
}

static void free_events(struct timeline *timeline)
{
    VECTOR_EACH (log, &timeline->logs)
        timeline_log_free(*log);
    vector_free(&timeline->logs);
    bundle_store_free(timeline->bundles);
    vector_free(&timeline->tracks);
    map_free(&timeline->thread_tracks);
    stack_table_free(&timeline->stacks);
}

void timeline_clear(struct timeline *timeline)
{
    free_events(timeline);
    *timeline = (struct timeline){.recording = timeline->recording,
                                  .functions = timeline->functions,
                                  .strings = timeline->strings,
                                  .caveats = timeline->caveats,
                                  .bundles = bundle_store_new(BUNDLE_MEMORY)};
    vector_cover(&timeline->tracks, 0);
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    free_events(timeline);
    vector_free(&timeline->caveats);
    string_table_free(&timeline->strings);
    functions_free(timeline->functions);
    free(timeline);
}

uint32_t timeline_add_track(struct timeline *timeline, struct track track)
{
    vector_push(&timeline->tracks, track);
    return (uint32_t)timeline->tracks.count - 1;
}

static uint32_t thread_name(struct timeline *timeline, int32_t tid)
{
    const char *name = recording_thread_name(timeline->recording, tid);
    return string_table_intern(&timeline->strings, name ? name : "");
}

uint32_t timeline_thread_track(struct timeline *timeline, int32_t pid, int32_t tid)
{
    uint32_t track = (uint32_t)map_get(&timeline->thread_tracks, (uint32_t)tid, 0);
    if (track)
        return track;
    track = timeline_add_track(timeline, (struct track){
                                             .kind = TRACK_THREAD,
                                             .pid = pid,
                                             .id = (uint32_t)tid,
                                             .name = thread_name(timeline, tid),
                                             .process_name = thread_name(timeline, pid),
                                         });
    map_set(&timeline->thread_tracks, (uint32_t)tid, 0, track);
    return track;
}

void timeline_add_caveat(struct timeline *timeline, const char *text)
{
    uint32_t caveat = string_table_intern(&timeline->strings, text);
    VECTOR_EACH (known, &timeline->caveats)
        if (*known == caveat)
            return;
    vector_push(&timeline->caveats, caveat);
}
