#include "decode/schedule.h"

#include "base/memory.h"
#include "base/sorted.h"

struct late_event {
    struct cpu_event event;
    size_t order;
};

/* A CPU's records are in order but for the few from its other ring, so only those are sorted. */
struct cpu_notes {
    int32_t cpu;
    VECTOR(struct cpu_event) in_order;
    VECTOR(struct late_event) late;
};

void schedule_add(struct schedule *schedule, struct cpu_event event)
{
    size_t place = map_get(&schedule->note_places, (uint32_t)event.cpu, 0);
    if (!place) {
        vector_push(&schedule->notes, (struct cpu_notes){.cpu = event.cpu});
        map_set(&schedule->note_places, (uint32_t)event.cpu, 0, place = schedule->notes.count);
    }
    struct cpu_notes *notes = &schedule->notes.items[place - 1];
    if (notes->in_order.count && event.time < vector_last(&notes->in_order)->time)
        vector_push(&notes->late, (struct late_event){event, notes->late.count});
    else
        vector_push(&notes->in_order, event);
    schedule->has_switches |=
        event.kind == CPU_SWITCH_OUT || (event.kind == CPU_SWITCH_IN && event.previous_tid >= 0);
}

static int compare_late_events(const void *left, const void *right)
{
    const struct late_event *a = left, *b = right;
    return a->event.time != b->event.time ? COMPARE(a->event.time, b->event.time)
                                          : COMPARE(a->order, b->order);
}

static int compare_notes(const void *a, const void *b)
{
    return COMPARE(((const struct cpu_notes *)a)->cpu, ((const struct cpu_notes *)b)->cpu);
}

static void free_notes(struct schedule *schedule)
{
    VECTOR_EACH (notes, &schedule->notes) {
        vector_free(&notes->in_order);
        vector_free(&notes->late);
    }
    vector_free(&schedule->notes);
    map_free(&schedule->note_places);
}

/* Goes through one CPU's events. */
struct slicer {
    const struct recording *recording;
    struct cpu_schedule cpu;
    uint64_t time; /* of the last event */
    bool is_cpu_wide;
    bool has_switches;
    VECTOR(struct cpu_event) stops; /* those with an offset */
};

/* The slice that has not ended, or NULL. */
static struct time_slice *open_slice(const struct slicer *slicer)
{
    struct time_slice *last = slicer->cpu.slices.count ? vector_last(&slicer->cpu.slices) : NULL;
    return last && last->end == UINT64_MAX ? last : NULL;
}

/* Several records can tell of one switch, and only the first counts. */
static void begin_slice(struct slicer *slicer, uint64_t time, int32_t tid)
{
    struct time_slice *open = open_slice(slicer);
    tid = GREATER(tid, TID_UNKNOWN);
    if (open && open->tid == tid)
        return;
    if (open)
        open->end = time;
    slicer->cpu.switches += time && tid != TID_UNKNOWN;
    int32_t pid = tid == TID_UNKNOWN ? -1 : recording_thread_pid(slicer->recording, tid);
    vector_push(&slicer->cpu.slices,
                (struct time_slice){.start = time, .end = UINT64_MAX, .pid = pid, .tid = tid});
}

static void end_slice(struct slicer *slicer, const struct cpu_event *event)
{
    /* Recording may have begun while the thread ran. */
    if (!open_slice(slicer))
        begin_slice(slicer, slicer->cpu.slices.count ? slicer->time : 0, event->tid);
    open_slice(slicer)->end = event->time;
}

/* Linux stops the trace of a thread before it tells of its exit. */
static void end_slice_at_exit(struct slicer *slicer, const struct cpu_event *event)
{
    struct time_slice *open = open_slice(slicer);
    if (!open || open->tid != event->tid || slicer->is_cpu_wide)
        return;
    uint64_t stop = slicer->stops.count ? vector_last(&slicer->stops)->time : 0;
    open->end = stop > open->start ? stop : event->time;
    open->stops_trace = true;
}

/* With no switch records, a stop ends the slice. If it is another thread's than the one that
 * started the trace, the two were swapped at some unknown time. */
static void end_slice_at_stop(struct slicer *slicer, const struct cpu_event *event)
{
    const struct time_slice *open = open_slice(slicer);
    if (open && open->tid != event->tid) {
        begin_slice(slicer, open->start, TID_UNKNOWN);
        begin_slice(slicer, GREATER(event->time - 1, slicer->time), event->tid);
    }
    end_slice(slicer, event);
}

/* A CPU's own events name the next thread before the last one's trace is stopped. */
static void note_stop(struct slicer *slicer, const struct cpu_event *event)
{
    size_t ended = slicer->cpu.slices.count - (open_slice(slicer) != NULL);
    struct time_slice *last = ended ? &slicer->cpu.slices.items[ended - 1] : NULL;
    if (last && (!open_slice(slicer) || last->tid == event->tid))
        last->stops_trace = true;
    if (event->aux_offset)
        vector_push(&slicer->stops, *event);
}

static void apply(struct slicer *slicer, const struct cpu_event *event)
{
    bool is_first = !slicer->cpu.slices.count;
    switch (event->kind) {
    case CPU_SWITCH_IN:
        slicer->is_cpu_wide |= event->previous_tid >= 0;
        if (is_first && event->previous_tid > 0)
            begin_slice(slicer, 0, event->previous_tid);
        begin_slice(slicer, event->time, event->tid);
        break;
    case CPU_SWITCH_OUT:
        end_slice(slicer, event);
        break;
    case CPU_THREAD_EXIT:
        end_slice_at_exit(slicer, event);
        break;
    case CPU_TRACE_STOP:
        if (!slicer->has_switches)
            end_slice_at_stop(slicer, event);
        note_stop(slicer, event);
        break;
    case CPU_RECORDS_LOST:
        if (is_first)
            return;
        begin_slice(slicer, slicer->time, TID_UNKNOWN);
        begin_slice(slicer, event->time, event->tid);
        break;
    }
    slicer->time = event->time;
}

/* Every late event is earlier than the last of the others. */
static void apply_all(struct slicer *slicer, struct cpu_notes *notes)
{
    vector_sort(&notes->late, compare_late_events);
    size_t next = 0;
    VECTOR_EACH (event, &notes->in_order) {
        for (; next < notes->late.count && notes->late.items[next].event.time < event->time; next++)
            apply(slicer, &notes->late.items[next].event);
        apply(slicer, event);
    }
}

static void turn_times_to_offsets(struct slicer *slicer)
{
    const struct cpu_event *stops = slicer->stops.items;
    VECTOR_EACH (slice, &slicer->cpu.slices) {
        size_t before = COUNT_UP_TO(&slicer->stops, time, slice->start);
        size_t after = COUNT_UP_TO(&slicer->stops, time, slice->end - 1);
        slice->start = before ? stops[before - 1].aux_offset : 0;
        slice->end = after < slicer->stops.count ? stops[after].aux_offset : UINT64_MAX;
    }
}

static void note_migrations(struct schedule *schedule)
{
    struct map last_cpus = {0}, migrants = {0};
    VECTOR_EACH (cpu, &schedule->cpus)
        VECTOR_EACH (slice, &cpu->slices) {
            const void *last = map_get_pointer(&last_cpus, (uint32_t)slice->tid, 0);
            if (last && last != cpu && slice->tid > 0)
                map_set(&migrants, (uint32_t)slice->tid, 0, true);
            map_set_pointer(&last_cpus, (uint32_t)slice->tid, 0, cpu);
        }
    VECTOR_EACH (cpu, &schedule->cpus)
        VECTOR_EACH (slice, &cpu->slices)
            slice->migrates = map_get(&migrants, (uint32_t)slice->tid, 0);
    map_free(&last_cpus);
    map_free(&migrants);
}

static void note_if_traced(struct map *traced, const struct recording *recording,
                           const struct cpu_event *event)
{
    if (event->kind == CPU_TRACE_STOP)
        map_set(traced, (uint32_t)recording_thread_pid(recording, event->tid), 0, true);
}

/* Where it may, perf records every switch of a CPU, even to trace a single program. */
static void note_foreign_slices(struct schedule *schedule, const struct recording *recording)
{
    if (!recording->streams.count || recording->streams.items->tid <= 0)
        return;
    struct map traced = {0};
    VECTOR_EACH (notes, &schedule->notes) {
        VECTOR_EACH (event, &notes->in_order)
            note_if_traced(&traced, recording, event);
        VECTOR_EACH (late, &notes->late)
            note_if_traced(&traced, recording, &late->event);
    }
    VECTOR_EACH (cpu, &schedule->cpus)
        VECTOR_EACH (slice, &cpu->slices)
            slice->is_foreign = !map_get(&traced, (uint32_t)slice->pid, 0);
    map_free(&traced);
}

void schedule_seal(struct schedule *schedule, const struct recording *recording, bool counts_bytes)
{
    schedule->counts_bytes = counts_bytes;
    vector_sort(&schedule->notes, compare_notes);
    bool is_cpu_wide = false;
    VECTOR_EACH (notes, &schedule->notes) {
        struct slicer slicer = {
            .recording = recording, .cpu.cpu = notes->cpu, .has_switches = schedule->has_switches};
        apply_all(&slicer, notes);
        if (counts_bytes)
            turn_times_to_offsets(&slicer);
        if (slicer.cpu.slices.count)
            vector_push(&schedule->cpus, slicer.cpu);
        vector_free(&slicer.stops);
        is_cpu_wide |= slicer.is_cpu_wide;
    }
    if (is_cpu_wide)
        note_foreign_slices(schedule, recording);
    note_migrations(schedule);
    free_notes(schedule);
}

void schedule_free(struct schedule *schedule)
{
    if (!schedule)
        return;
    VECTOR_EACH (cpu, &schedule->cpus)
        vector_free(&cpu->slices);
    vector_free(&schedule->cpus);
    free_notes(schedule);
    free(schedule);
}

static int compare_cpu(const void *number, const void *cpu)
{
    return COMPARE(*(const int32_t *)number, ((const struct cpu_schedule *)cpu)->cpu);
}

static const struct cpu_schedule *find_cpu(const struct schedule *schedule, int32_t cpu)
{
    if (!schedule || !schedule->cpus.count)
        return NULL;
    return bsearch(&cpu, schedule->cpus.items, schedule->cpus.count, sizeof *schedule->cpus.items,
                   compare_cpu);
}

size_t schedule_count_switches(const struct schedule *schedule, int32_t cpu)
{
    const struct cpu_schedule *found = find_cpu(schedule, cpu);
    return found ? found->switches : 0;
}

struct time_slices schedule_of_cpu(const struct schedule *schedule, int32_t cpu)
{
    const struct cpu_schedule *found = find_cpu(schedule, cpu);
    if (!found)
        return (struct time_slices){0};
    return (struct time_slices){found->slices.items, found->slices.items + found->slices.count};
}

/* The first slice whose end, or else whose start, is after `time`. */
static const struct time_slice *first_after(struct time_slices slices, uint64_t time, bool by_end)
{
    while (slices.first != slices.end) {
        const struct time_slice *middle = slices.first + (slices.end - slices.first) / 2;
        if ((by_end ? middle->end : middle->start) > time)
            slices.end = middle;
        else
            slices.first = middle + 1;
    }
    return slices.first;
}

struct time_slices slices_between(struct time_slices slices, uint64_t from, uint64_t until)
{
    slices.first = first_after(slices, from, true);
    slices.end = first_after(slices, until, false);
    return slices;
}
