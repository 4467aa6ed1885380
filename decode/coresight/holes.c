/* Finds when each CPU's trace is missing, so that every thread that ran there then gets a gap. */
#include "base/map.h"
#include "base/memory.h"
#include "base/sorted.h"
#include "decode/coresight/trace.h"
#include "decode/perfdata/perfdata.h"
#include "decode/schedule.h"

static void keep(struct recording *recording, struct trace_hole hole)
{
    struct time_slices slices =
        slices_between(schedule_of_cpu(recording->schedule, hole.cpu), hole.from, hole.until);
    if (slices.first != slices.end && hole.from <= hole.until)
        vector_push(&recording->coresight->holes, hole);
}

/* On another clock than perf's, the buffers are all that ties a hole to the trace. The part of it
 * that falls in the time of a buffer goes before that buffer. `starts` has the time of each, or
 * UINT64_MAX if it holds no trace. */
static void keep_by_buffer(struct recording *recording, struct trace_hole hole,
                           const uint64_t *starts)
{
    const struct coresight *trace = recording->coresight;
    uint64_t until = hole.until;
    for (size_t i = COUNT_UP_TO(&trace->buffers, time, hole.from);
         i < trace->buffers.count && hole.from < until; i++) {
        if (starts[i] == UINT64_MAX)
            continue;
        hole.until = LESSER(until, trace->buffers.items[i].time);
        hole.start_time = starts[i];
        hole.buffer = (uint32_t)i;
        keep(recording, hole);
        hole.from = hole.until;
    }
}

static void add_holes_before_pieces(struct coresight *trace)
{
    VECTOR_EACH (piece, &trace->pieces)
        if (piece->follows_loss)
            vector_push(
                &trace->holes,
                (struct trace_hole){.cpu = trace->units.items[piece->unit].core,
                                    .from = piece->since,
                                    .until = trace->conversion.mult
                                                 ? piece->start_time
                                                 : trace->buffers.items[piece->buffer].time});
}

/* The thread that was on the CPU when a loss was reported may have taken it over within the part
 * that is lost. The piece itself then never names that thread. */
static void add_holes_after_pieces(struct coresight *trace, const struct schedule *schedule)
{
    VECTOR_EACH (piece, &trace->pieces) {
        int32_t cpu = trace->units.items[piece->unit].core;
        uint64_t collected = trace->buffers.items[piece->buffer].time;
        struct time_slices slices =
            slices_between(schedule_of_cpu(schedule, cpu), piece->since + 1, collected);
        if (piece->before_hole && collected && slices.end - slices.first > 1)
            vector_push(&trace->holes,
                        (struct trace_hole){.cpu = cpu, .from = collected - 1, .until = collected});
    }
}

/* Such as one that has no trace unit, or no path to a sink. */
static void add_cpus_without_trace(struct coresight *trace, const struct schedule *schedule)
{
    struct map traced = {0};
    VECTOR_EACH (piece, &trace->pieces)
        map_set(&traced, (uint32_t)trace->units.items[piece->unit].core, 0, true);
    VECTOR_EACH (cpu, &schedule->cpus)
        if (!map_get(&traced, (uint32_t)cpu->cpu, 0))
            vector_push(&trace->holes, (struct trace_hole){.cpu = cpu->cpu, .until = UINT64_MAX});
    map_free(&traced);
}

/* The perf time from which holes count. What a snapshot has overwritten is no loss. */
static uint64_t first_time(const struct recording *recording)
{
    const struct coresight *trace = recording->coresight;
    if (!trace->is_snapshot)
        return recording->perfdata->first_time;
    uint64_t earliest = UINT64_MAX;
    VECTOR_EACH (piece, &trace->pieces)
        earliest =
            LESSER(earliest, trace->conversion.mult ? piece->start_time
                                                    : trace->buffers.items[piece->buffer].time - 1);
    return earliest;
}

static struct unsynced_bytes *first_unsynced(const struct coresight *trace, uint32_t buffer)
{
    return trace->unsynced.items + (buffer ? COUNT_UP_TO(&trace->unsynced, buffer, buffer - 1) : 0);
}

static bool is_in_buffer(const struct coresight *trace, const struct unsynced_bytes *bytes,
                         uint32_t buffer)
{
    return bytes < trace->unsynced.items + trace->unsynced.count && bytes->buffer == buffer;
}

/* They have ended by the time of their sink's next buffer. */
static void bound_by_buffers(struct coresight *trace, const uint64_t *starts)
{
    struct map next_starts = {0}; /* by sink, plus 1 */
    size_t left = trace->unsynced.count;
    for (size_t i = trace->buffers.count; i--;) {
        uint32_t sink = trace->buffers.items[i].sink;
        while (left && trace->unsynced.items[left - 1].buffer == i)
            trace->unsynced.items[--left].until = map_get(&next_starts, sink, 0) - 1;
        if (starts[i] != UINT64_MAX)
            map_set(&next_starts, sink, 0, starts[i] + 1);
    }
    map_free(&next_starts);
}

/* Each gets a second hole where it ends, for the threads that are next seen after that. */
static void close_unsynced(struct recording *recording, const uint64_t *starts)
{
    struct coresight *trace = recording->coresight;
    if (trace->conversion.mult || trace->time_source != TIME_FROM_STAMPS)
        trace->unsynced.count = 0;
    if (!trace->unsynced.count)
        return;
    bound_by_buffers(trace, starts);
    VECTOR_EACH (piece, &trace->pieces)
        for (struct unsynced_bytes *bytes = first_unsynced(trace, piece->buffer);
             is_in_buffer(trace, bytes, piece->buffer); bytes++)
            if (piece->unit == bytes->unit || piece->offset > bytes->offset)
                bytes->until = LESSER(bytes->until, piece->start_time);
    VECTOR_EACH (bytes, &trace->unsynced)
        if (bytes->until != UINT64_MAX && bytes->until != starts[bytes->buffer])
            keep(recording, (struct trace_hole){trace->units.items[bytes->unit].core, bytes->since,
                                                trace->buffers.items[bytes->buffer].time,
                                                bytes->until, (uint32_t)bytes->buffer});
}

/* A CPU's first slice began before the buffer did, so the hole at the buffer's start covers it. */
bool trace_may_hide_run(const struct recording *recording, const struct piece *piece, int32_t tid,
                        uint64_t time)
{
    const struct coresight *trace = recording->coresight;
    if (!trace->unsynced.count)
        return false;
    for (const struct unsynced_bytes *bytes = first_unsynced(trace, piece->buffer);
         is_in_buffer(trace, bytes, piece->buffer); bytes++) {
        if (bytes->unit == piece->unit || time > bytes->until)
            continue;
        struct time_slices slices = slices_between(
            schedule_of_cpu(recording->schedule, trace->units.items[bytes->unit].core),
            bytes->since, trace->buffers.items[piece->buffer].time);
        for (const struct time_slice *slice = slices.first; slice != slices.end; slice++)
            if (slice != slices.first && slice->tid == tid)
                return true;
    }
    return false;
}

void trace_find_holes(struct recording *recording)
{
    struct coresight *trace = recording->coresight;
    if (!recording->schedule || !recording->schedule->cpus.count) {
        trace->holes.count = trace->unsynced.count = 0;
        return;
    }
    add_holes_before_pieces(trace);
    add_holes_after_pieces(trace, recording->schedule);
    add_cpus_without_trace(trace, recording->schedule);
    uint64_t *starts = xcalloc(trace->buffers.count + 1, sizeof *starts);
    memset(starts, 0xff, trace->buffers.count * sizeof *starts);
    VECTOR_EACH (piece, &trace->pieces)
        starts[piece->buffer] = LESSER(starts[piece->buffer], piece->start_time);

    struct trace_hole *holes = trace->holes.items;
    size_t count = trace->holes.count;
    memset(&trace->holes, 0, sizeof trace->holes);
    uint64_t floor = first_time(recording);
    for (size_t i = 0; i < count; i++) {
        holes[i].start_time = holes[i].from = GREATER(holes[i].from, floor);
        if (trace->conversion.mult)
            keep(recording, holes[i]);
        else
            keep_by_buffer(recording, holes[i], starts);
    }
    close_unsynced(recording, starts);
    free(holes);
    free(starts);
}
