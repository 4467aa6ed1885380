#include "capture/flight/flight.h"

#include "base/memory.h"
#include "capture/flight/pt_start.h"

enum {
    MAX_KERNEL_CHANGES_SIZE = 32 << 20
};

struct cpu_history {
    struct buffer records;
    uint64_t forgotten_until;   /* the time of the last record that was dropped */
    struct perf_origin running; /* who was on the CPU then; tid 0 for no recorded thread */
    struct buffer trace_id;     /* CoreSight's HW_ID record, which the kernel writes only once */
};

/* What one CPU gives to a snapshot. */
struct excerpt {
    struct buffer trace;
    size_t skipped;  /* bytes of `trace` that are too old */
    uint64_t offset; /* of `trace` in the AUX ring */
    uint64_t from;   /* no record before this is written */
    /* Its trace is whole from some time between these two. */
    uint64_t whole_earliest, whole_latest;
};

static struct cursor records_of(const struct cpu_history *history)
{
    return cursor_of(history->records.bytes, history->records.size);
}

static void forget(struct cpu_history *history, const struct kernel_record *record)
{
    history->forgotten_until = record->origin.time;
    if (record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE ||
        record->type == PERF_RECORD_ITRACE_START) {
        bool leaves =
            record->type != PERF_RECORD_ITRACE_START && record->misc & PERF_RECORD_MISC_SWITCH_OUT;
        history->running = leaves ? (struct perf_origin){0} : record->origin;
    }
}

/* Drops the oldest records, until the rest fit `limit` and none is from before `time`. */
static void trim(struct cpu_history *history, size_t limit, uint64_t time)
{
    struct cursor rest = records_of(history), next = rest;
    for (struct kernel_record record; kernel_record_next(&next, &record); rest = next) {
        if (rest.left <= limit && record.origin.time >= time)
            break;
        forget(history, &record);
    }
    if (rest.left)
        memmove(history->records.bytes, rest.at, rest.left);
    history->records.size = rest.left;
}

static struct cpu_history *history_of(struct flight *flight, const struct cpu_ring *ring)
{
    vector_cover(&flight->histories, ring->index);
    return &flight->histories.items[ring->index];
}

void flight_add(struct flight *flight, const struct cpu_ring *ring,
                const struct kernel_record *record)
{
    struct cpu_history *history = history_of(flight, ring);
    struct buffer *destination = &history->records;
    if (record->type == PERF_RECORD_AUX_OUTPUT_HW_ID) {
        destination = &history->trace_id;
        destination->size = 0;
    } else if (history->records.size + record->whole.left > 2 * flight->limit) {
        trim(history, flight->limit, 0);
    }
    buffer_append(destination, record->whole.at, record->whole.left);
}

void flight_add_kernel_change(struct flight *flight, const struct kernel_record *record)
{
    if (flight->kernel_changes.size < MAX_KERNEL_CHANGES_SIZE)
        buffer_append(&flight->kernel_changes, record->whole.at, record->whole.left);
    else
        flight->lacks_kernel_changes = true;
}

static void write_kernel_changes(const struct flight *flight, struct record_file *file)
{
    if (flight->kernel_changes.size)
        perf_writer_raw(file->writer, flight->kernel_changes.bytes, flight->kernel_changes.size);
    if (flight->lacks_kernel_changes)
        perf_writer_caveat(file->writer, "the kernel changed its code too often to keep up with");
}

static void set_whole_from(struct excerpt *excerpt, uint64_t earliest, uint64_t latest)
{
    excerpt->whole_earliest = GREATER(excerpt->whole_earliest, earliest);
    excerpt->whole_latest = GREATER(excerpt->whole_latest, latest);
}

/* Trace from before the oldest switch record could not be given to a thread, so it goes. */
static void date_pt(struct excerpt *excerpt, bool has_lapped,
                    const struct time_conversion *conversion)
{
    struct cursor trace = cursor_of(excerpt->trace.bytes, excerpt->trace.size);
    size_t offset;
    uint64_t time;
    if (!pt_start_find(trace, conversion, source_reference(), 0, &offset, &time)) {
        set_whole_from(excerpt, 0, has_lapped ? UINT64_MAX : 0);
        return;
    }
    if (time < excerpt->from) {
        bool has_newer =
            pt_start_find(trace, conversion, source_reference(), excerpt->from, &offset, &time);
        excerpt->skipped = has_newer ? offset : trace.left;
        time = has_newer ? time : excerpt->from;
    } else if (!has_lapped) {
        return;
    }
    set_whole_from(excerpt, time, time);
}

/* Cuts the fragment that an AUX record describes, by its end and size, to what the excerpt holds.
 * Returns the size that is left. */
static uint64_t fragment_in(const struct excerpt *excerpt, struct cursor body, uint64_t *end)
{
    *end = cursor_u64(&body);
    uint64_t size = cursor_u64(&body), start = excerpt->offset + excerpt->skipped;
    return *end > start ? LESSER(size, *end - start) : 0;
}

/* The driver writes this over the start of a fragment whose sink has wrapped. It is the only sign,
 * since a snapshot's AUX records are never flagged as truncated. */
static bool has_barrier_at(const struct excerpt *excerpt, uint64_t offset)
{
    static const uint32_t barrier[] = {0x7fffffff, 0x7fffffff, 0x7fffffff, 0x7fffffff};
    struct cursor trace = cursor_of(excerpt->trace.bytes, excerpt->trace.size);
    struct cursor start = cursor_slice(trace, offset - excerpt->offset, sizeof barrier);
    return start.left && memcmp(start.at, barrier, sizeof barrier) == 0;
}

/* CoreSight's trace is unreadable without the AUX record of each fragment, whose time is the
 * fragment's end. So the trace is whole after the last fragment that is not. */
static void date_coresight(struct excerpt *excerpt, const struct cpu_history *history)
{
    bool has_kept = false;
    set_whole_from(excerpt, excerpt->from, excerpt->from);
    struct cursor records = records_of(history);
    for (struct kernel_record record; kernel_record_next(&records, &record);) {
        struct cursor size_field = cursor_from(record.body, sizeof(uint64_t));
        uint64_t size = cursor_u64(&size_field), time = record.origin.time, end;
        if (record.type != PERF_RECORD_AUX || !size || time < excerpt->from)
            continue;
        uint64_t kept = fragment_in(excerpt, record.body, &end);
        if (kept < size || has_barrier_at(excerpt, end - size))
            set_whole_from(excerpt, kept ? 0 : time, time);
        if (kept && !has_kept)
            excerpt->skipped = LESSER(end - kept - excerpt->offset, excerpt->trace.size);
        has_kept |= kept != 0;
    }
}

static void take_excerpt(struct excerpt *excerpt, struct flight *flight, struct cpu_ring *ring,
                         const struct record_setup *setup)
{
    struct cpu_history *history = history_of(flight, ring);
    trim(history, flight->limit, flight->processes.folded_until);
    excerpt->from = GREATER(history->forgotten_until, flight->processes.folded_until);
    if (!ring->ring.aux) {
        set_whole_from(excerpt, excerpt->from, excerpt->from);
        return;
    }
    bool has_lapped = ring_take_last_aux(&ring->ring, &excerpt->trace, &excerpt->offset);
    struct time_conversion conversion = record_clock_conversion(&setup->clock);
    if (setup->source.kind == RECORD_PT)
        date_pt(excerpt, has_lapped, &conversion);
    else
        date_coresight(excerpt, history);
}

static void write_aux_record(struct record_file *file, const struct excerpt *excerpt,
                             const struct kernel_record *record)
{
    struct cursor flags_field = cursor_from(record->body, 2 * sizeof(uint64_t));
    uint64_t flags = cursor_u64(&flags_field), end;
    uint64_t size = fragment_in(excerpt, record->body, &end);
    /* For PT they all claim the whole ring, and say something only by their other flags. */
    if (file->setup->source.kind == RECORD_PT) {
        if (flags != PERF_AUX_FLAG_OVERWRITE)
            record_file_add(file, record);
    } else if (size || flags & PERF_AUX_FLAG_TRUNCATED) {
        perf_writer_aux(file->writer, &record->origin, end, size, flags);
    }
}

static void write_excerpt(struct record_file *file, const struct excerpt *excerpt,
                          struct cpu_history *history, const struct cpu_ring *ring)
{
    struct kernel_record record;
    struct cursor records = cursor_of(history->trace_id.bytes, history->trace_id.size);
    if (kernel_record_next(&records, &record))
        record_file_add(file, &record);
    if (ring->ring.aux && history->running.tid)
        perf_writer_itrace_start(file->writer, &history->running);
    for (records = records_of(history); kernel_record_next(&records, &record);) {
        forget(history, &record);
        if (record.origin.time < excerpt->from)
            continue;
        if (record.type == PERF_RECORD_AUX)
            write_aux_record(file, excerpt, &record);
        else
            record_file_add(file, &record);
    }
    history->records.size = history->forgotten_until = 0;
    if (excerpt->skipped == excerpt->trace.size)
        return;
    struct perf_auxtrace trace = {.parts = {excerpt->trace.bytes + excerpt->skipped},
                                  .sizes = {excerpt->trace.size - excerpt->skipped},
                                  .offset = excerpt->offset + excerpt->skipped};
    record_file_add_trace(file, ring, &trace);
}

/* A fragment began no earlier than the end of the one before, which may be in any CPU's ring. */
static uint64_t last_fragment_before(const struct flight *flight, uint64_t time)
{
    uint64_t last = 0;
    VECTOR_EACH (history, &flight->histories) {
        struct cursor records = records_of(history);
        for (struct kernel_record record; kernel_record_next(&records, &record);)
            if (record.type == PERF_RECORD_AUX && record.origin.time < time)
                last = GREATER(last, record.origin.time);
    }
    return last;
}

struct coverage flight_write(struct flight *flight, struct record_file *file, uint64_t end)
{
    const struct record_setup *setup = file->setup;
    struct excerpt *excerpts =
        xcalloc((size_t)setup->events.ring_counts[ROLE_TRACE], sizeof *excerpts);
    uint64_t whole_from = flight->since, whole_earliest = whole_from, earliest = end;
    VECTOR_EACH (ring, &setup->events.rings) {
        if ((*ring)->role != ROLE_TRACE)
            continue;
        struct excerpt *excerpt = &excerpts[(*ring)->index];
        take_excerpt(excerpt, flight, *ring, setup);
        whole_from = GREATER(whole_from, excerpt->whole_latest);
        whole_earliest = GREATER(whole_earliest, excerpt->whole_earliest);
        earliest = LESSER(earliest, GREATER(excerpt->from, flight->since));
    }
    if (setup->source.kind == RECORD_CORESIGHT)
        whole_earliest = GREATER(whole_earliest, last_fragment_before(flight, whole_from));
    /* Samples that some CPUs no longer have would pass for threads that did not run. */
    bool is_sampled = !source_is_hardware(&setup->source);
    process_log_replay(&flight->processes, is_sampled ? whole_from : earliest,
                       record_file_add_change, file);
    write_kernel_changes(flight, file);
    VECTOR_EACH (ring, &setup->events.rings) {
        if ((*ring)->role != ROLE_TRACE)
            continue;
        struct excerpt *excerpt = &excerpts[(*ring)->index];
        if (is_sampled)
            excerpt->from = whole_from;
        write_excerpt(file, excerpt, history_of(flight, *ring), *ring);
        buffer_free(&excerpt->trace);
    }
    free(excerpts);
    return (struct coverage){.end = end,
                             .least = end - LESSER(whole_from, end),
                             .most = end - LESSER(whole_earliest, end)};
}

void flight_free(struct flight *flight)
{
    VECTOR_EACH (history, &flight->histories) {
        buffer_free(&history->records);
        buffer_free(&history->trace_id);
    }
    vector_free(&flight->histories);
    buffer_free(&flight->kernel_changes);
    process_log_free(&flight->processes);
}
