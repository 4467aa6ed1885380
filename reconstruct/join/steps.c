#include "reconstruct/join/steps.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "reconstruct/store/log_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MEMORY_LIMIT = 16 << 20
};

struct gathering {
    struct timeline_sink sink;
    struct steps *steps;
    uint64_t from, until, count;
    uint32_t lost_proc; /* a string */
    struct {
        uint32_t wake;
        bool is_in_sight;
    } * goroutines; /* by track */
};

static enum step_kind range_step(const struct timeline_event *event)
{
    bool is_end = event->kind == TIMELINE_RANGE_END;
    return event->detail == RANGE_GC               ? STEP_GC_BEGIN + is_end
           : event->detail == RANGE_STOP_THE_WORLD ? STEP_PAUSE_BEGIN + is_end
           : event->detail == RANGE_ASSIST         ? STEP_ASSIST_BEGIN + is_end
                                                   : STEP_KINDS;
}

enum step_kind step_kind_of(const struct timeline *timeline, const struct timeline_event *event)
{
    static const uint8_t states[] = {
        [TIMELINE_GO_CREATE] = STEP_CREATE,
        [TIMELINE_GO_START] = STEP_START,
        [TIMELINE_GO_STOP] = STEP_PREEMPT,
        [TIMELINE_GO_BLOCK] = STEP_BLOCK,
        [TIMELINE_GO_WAKE] = STEP_WAKE,
        [TIMELINE_GO_SYSCALL] = STEP_SYSCALL,
        [TIMELINE_GO_SYSCALL_END] = STEP_SYSCALL_END,
        [TIMELINE_GO_EXIT] = STEP_EXIT,
    };
    if (!event->thread || event->flags & TIMELINE_UNSEEN_ENTRY)
        return STEP_KINDS;
    if (event->kind == TIMELINE_RANGE_BEGIN || event->kind == TIMELINE_RANGE_END)
        return range_step(event);
    bool is_state = event->kind >= TIMELINE_GO_CREATE && event->kind <= TIMELINE_GO_EXIT;
    return is_state && timeline->tracks.items[event->track].kind == TRACK_GOROUTINE
               ? states[event->kind]
               : STEP_KINDS;
}

static bool is_kept(const struct gathering *gathering, const struct timeline_event *event)
{
    return event->time >= gathering->from && event->time <= gathering->until;
}

static void count_steps(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct gathering *gathering = (struct gathering *)sink;
    struct steps *steps = gathering->steps;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (step_kind_of(steps->timeline, event) == STEP_KINDS)
            continue;
        gathering->count += is_kept(gathering, event);
        steps->first_time = LESSER(steps->first_time, event->time);
        steps->last_time = GREATER(steps->last_time, event->time);
    }
}

static void append(struct steps *steps, struct step step)
{
    enum strand_kind kind = step.kind <= STEP_WAKE   ? STRAND_READYING
                            : step.kind <= STEP_EXIT ? STRAND_RUNNING
                                                     : STRAND_COLLECTING;
    __auto_type strand = &steps->threads[step.thread].strands[kind];
    struct step *last = &steps->items[strand->last];
    step.time = GREATER(step.time, last->time);
    step.earliest = step.time > last->time ? last->time : last->earliest;
    *(strand->last ? &last->next : &strand->first) = steps->count;
    strand->last = steps->count;
    steps->items[steps->count++] = step;
}

static void add_step(struct gathering *gathering, const struct timeline_event *event,
                     enum step_kind kind)
{
    struct steps *steps = gathering->steps;
    bool is_global = steps_track(steps, event->track)->kind == TRACK_RUNTIME;
    struct step step = {.time = event->time,
                        .goroutine = is_global ? event->other : event->track,
                        .thread = event->thread,
                        .other = kind <= STEP_WAKE ? event->other : 0,
                        .stack = event->stack,
                        .kind = kind,
                        .certainty = event->certainty};
    if (kind == STEP_BLOCK || kind == STEP_PREEMPT || kind == STEP_PAUSE_BEGIN)
        step.reason = event->name;
    if (kind == STEP_SYSCALL_END && event->flags & TIMELINE_LOST_PROC)
        step.reason = gathering->lost_proc;
    __auto_type goroutine = &gathering->goroutines[event->track];
    if (kind == STEP_START && goroutine->wake)
        steps->items[goroutine->wake].start = steps->count;
    if (kind <= STEP_EXIT) {
        step.is_presumed = !goroutine->is_in_sight && (kind == STEP_START || kind == STEP_WAKE);
        goroutine->wake = kind == STEP_WAKE ? steps->count : 0;
        goroutine->is_in_sight = true;
    }
    append(steps, step);
}

static void add_steps(struct timeline_sink *sink, const struct timeline_event *events, size_t count)
{
    struct gathering *gathering = (struct gathering *)sink;
    struct steps *steps = gathering->steps;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        enum step_kind kind = step_kind_of(steps->timeline, event);
        if (kind != STEP_KINDS && is_kept(gathering, event))
            add_step(gathering, event, kind);
        else if (event->kind >= TIMELINE_GO_CREATE && event->kind <= TIMELINE_GO_UNSEEN)
            gathering->goroutines[event->track].is_in_sight = event->kind != TIMELINE_GO_UNSEEN;
        else if (event->kind == TIMELINE_GAP && event->thread)
            vector_push(&steps->threads[event->thread].gaps,
                        (struct blind_spot){event->time, event->time + event->duration});
    }
}

static void bound_strand(struct step *items, uint32_t first)
{
    for (uint32_t at = first, later = first; at; at = items[at].next) {
        while (later && items[later].time <= items[at].time)
            later = items[later].next;
        items[at].latest = later ? items[later].time : UINT64_MAX / 2;
    }
}

/* A gap can hide an event whose timestamp in the Go trace lies just outside the gap. So the gap is
 * widened to the changes of state on either side. */
static void widen_gaps(const struct step *items, struct step_thread *thread)
{
    uint32_t at = thread->strands[STRAND_RUNNING].first;
    uint64_t before = 0;
    size_t kept = 0;
    VECTOR_EACH (gap, &thread->gaps) {
        for (; at && items[at].time < gap->from; at = items[at].next)
            before = items[at].time;
        struct blind_spot spot = {before, UINT64_MAX};
        for (; at && items[at].time <= gap->until; at = items[at].next)
            continue;
        if (at)
            spot.until = items[at].time;
        if (kept && spot.from <= thread->gaps.items[kept - 1].until)
            thread->gaps.items[kept - 1].until = spot.until;
        else
            thread->gaps.items[kept++] = spot;
    }
    thread->gaps.count = kept;
}

bool steps_are_blind(const struct steps *steps, uint32_t thread, uint64_t time)
{
    const struct blind_spot *gaps = steps->threads[thread].gaps.items;
    size_t count = steps->threads[thread].gaps.count, low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (gaps[middle].until < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && gaps[low].from <= time;
}

static bool allocate(struct steps *steps, uint64_t count, struct error *error)
{
    if (count >= UINT32_MAX)
        return error_set(error, "%s has more than 4 billion scheduler events, too many to match",
                         steps->timeline->recording->name);
    size_t size = count * sizeof *steps->items;
    if (size <= MEMORY_LIMIT) {
        steps->items = xcalloc(count, sizeof *steps->items);
        return true;
    }
    int descriptor = file_open_scratch(error);
    if (descriptor < 0)
        return false;
    errno = posix_fallocate(descriptor, 0, (off_t)size);
    void *items =
        errno ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    steps->is_mapped = items != MAP_FAILED || file_scratch_failed(error);
    steps->items = steps->is_mapped ? items : NULL;
    close(descriptor);
    return steps->is_mapped;
}

bool steps_gather(struct steps *steps, struct timeline *timeline, uint64_t from, uint64_t until,
                  struct error *error)
{
    *steps = (struct steps){.timeline = timeline,
                            .threads = xcalloc(timeline->tracks.count, sizeof *steps->threads),
                            .track_count = timeline->tracks.count,
                            .first_time = UINT64_MAX};
    const struct timeline_log *log = timeline->logs.items[0];
    struct gathering gathering = {
        .sink = {count_steps}, .steps = steps, .from = from, .until = until, .count = 1};
    log_play(log, log_all(LOG_STATES), &gathering.sink);
    if (!allocate(steps, gathering.count, error))
        return false;
    steps->count = 1;
    gathering.sink.events = add_steps;
    gathering.lost_proc = string_table_intern(&timeline->strings, "lost its P");
    gathering.goroutines = xcalloc(steps->track_count, sizeof *gathering.goroutines);
    log_play(log, log_all(LOG_STATES), &gathering.sink);
    free(gathering.goroutines);
    for (size_t i = 0; i < steps->track_count; i++) {
        for (size_t strand = 0; strand < STRANDS; strand++)
            bound_strand(steps->items, steps->threads[i].strands[strand].first);
        widen_gaps(steps->items, &steps->threads[i]);
    }
    return true;
}

void steps_free(struct steps *steps)
{
    if (steps->is_mapped)
        munmap(steps->items, steps->count * sizeof *steps->items);
    else
        free(steps->items);
    for (size_t i = 0; i < steps->track_count; i++)
        vector_free(&steps->threads[i].gaps);
    free(steps->threads);
}
