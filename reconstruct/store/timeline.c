#include "reconstruct/store/timeline.h"

#include "base/memory.h"
#include "base/text.h"
#include "reconstruct/store/timeline_log.h"

enum activity activity_after(const struct timeline_event *event)
{
    switch (event->kind) {
    case TIMELINE_GO_START:
        return ACTIVITY_RUNNING;
    case TIMELINE_GO_SYSCALL:
        return event->flags & TIMELINE_INTERRUPTED ? ACTIVITY_INTERRUPTED : ACTIVITY_SYSCALL;
    case TIMELINE_GO_SYSCALL_END:
        return event->flags & TIMELINE_LOST_PROC ? ACTIVITY_RUNNABLE : ACTIVITY_RUNNING;
    case TIMELINE_GO_CREATE:
    case TIMELINE_GO_STOP:
    case TIMELINE_GO_WAKE:
        return ACTIVITY_RUNNABLE;
    case TIMELINE_GO_BLOCK:
        return ACTIVITY_WAITING;
    case TIMELINE_GO_UNSEEN:
        return ACTIVITY_UNSEEN;
    default:
        return ACTIVITY_NONE;
    }
}

bool track_belongs_to_runtime(const struct timeline *timeline, const struct track *track)
{
    const char *start = string_table_text(&timeline->strings, track->name);
    return track->kind == TRACK_GOROUTINE && text_starts_with(start, "runtime.") &&
           strcmp(start, "runtime.main") != 0;
}

int track_compare(const struct track *a, const struct track *b)
{
    if (a->pid != b->pid)
        return COMPARE(a->pid, b->pid);
    return a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(a->id, b->id);
}

struct timeline *timeline_new(const struct recording *recording, struct workers *workers)
{
    struct timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->recording = recording;
    timeline->workers = workers;
    timeline->functions = functions_new();
    vector_cover(&timeline->tracks, 0);
    VECTOR_EACH (caveat, &recording->caveats)
        timeline_add_caveat(timeline, *caveat);
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    VECTOR_EACH (log, &timeline->logs)
        timeline_log_free(*log);
    vector_free(&timeline->logs);
    vector_free(&timeline->tracks);
    map_free(&timeline->thread_tracks);
    stack_table_free(&timeline->stacks);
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

uint64_t timeline_link_address(const struct timeline *timeline, uint32_t track, uint64_t time,
                               uint32_t function, uint64_t address)
{
    return timeline_link_address_in(timeline, timeline->tracks.items[track].pid,
                                    recording_code_time(timeline->recording, 0, time), function,
                                    address);
}

uint64_t timeline_link_address_in(const struct timeline *timeline, int32_t pid, uint64_t time,
                                  uint32_t function, uint64_t address)
{
    const struct mapping *mapping =
        address_space_find(recording_space(timeline->recording, pid, time), address, time);
    struct mapped_code code = address && mapping ? mapping_code(mapping) : (struct mapped_code){0};
    return code.image && code.image == functions_get(timeline->functions, function)->image
               ? address - code.bias
               : 0;
}

bool function_is_mechanism(const char *name)
{
    static const char *const prefixes[] = {"[",   "runtime.", "internal/",  "syscall.",
                                           "os.", "sync.",    "time.Sleep", "golang.org/x/sys/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    return false;
}

size_t stack_frames(const struct timeline *timeline, uint32_t stack, struct source_frame *frames,
                    size_t capacity)
{
    size_t count = stack_table_frames(&timeline->stacks, stack, timeline->functions,
                                      &timeline->strings, frames, capacity);
    if (count > 1 && text_starts_with(frames[count - 1].function, "runtime.goexit"))
        count--;
    if (count > 1 && strcmp(frames[count - 1].function, "runtime.main") == 0)
        count--;
    return count;
}
