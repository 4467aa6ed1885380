#include "decode/sideband.h"

#include "base/heap.h"
#include "base/memory.h"
#include "base/string_table.h"
#include "decode/perfdata/call_chain.h"
#include "decode/perfdata/profiled_event.h"
#include "decode/perfdata/tracepoints.h"
#include "decode/recording.h"
#include "image/isa/syscalls.h"

/* The recorder copies each CPU's ring in turn, so a file is a row of stretches that are each in
 * time order. Merging them takes memory for the stretches, not for the records. */
struct stretch {
    struct heap_node node; /* its key is the time of the next record */
    struct record_iterator next;
};

struct sideband_reader {
    const struct recording *recording;
    const struct perfdata *perfdata;
    bool has_switch_records, skips_samples;
    void (*visit)(void *context, const struct sideband_event *event);
    void *context;
    VECTOR(struct stretch) stretches;
    struct call_chain chain;
    struct string_table syscall_names;
    struct map syscalls; /* from a number and an ABI to a name */
};

/* A 32-bit process has its own numbers, even on a 64-bit kernel. */
static const char *name_syscall(struct sideband_reader *reader, const struct perf_sample *sample,
                                int64_t number)
{
    enum machine abi = reader->recording->machine;
    bool is_x32 = abi == MACHINE_X86_64 && number >= SYSCALL_X32_BIT;
    if (!is_x32 &&
        address_space_is_32_bit(recording_space(reader->recording, sample->pid, sample->time)))
        abi = machine_32_bit(abi);
    uint64_t name = map_get(&reader->syscalls, (uint64_t)number, abi);
    if (!name) {
        name = string_table_intern(&reader->syscall_names, syscall_name_in(abi, number).text);
        map_set(&reader->syscalls, (uint64_t)number, abi, name);
    }
    return string_table_text(&reader->syscall_names, (uint32_t)name);
}

static void visit_switch(struct sideband_reader *reader, struct sideband_event event,
                         const struct tracepoint_hit *hit)
{
    event.kind = hit->exited ? SIDEBAND_THREAD_EXIT : SIDEBAND_SWITCH_OUT;
    event.preempted = hit->preempted;
    reader->visit(reader->context, &event);
    /* This is the only record of a thread that is not being recorded; there will be none when it
     * leaves the CPU. */
    if (!recording_has_thread(reader->recording, hit->other_tid))
        return;
    event.kind = SIDEBAND_SWITCH_IN;
    event.preempted = false;
    event.tid = hit->other_tid;
    event.pid = recording_thread_pid(reader->recording, event.tid);
    reader->visit(reader->context, &event);
}

static void visit_tracepoint(struct sideband_reader *reader, struct sideband_event event,
                             const struct perf_sample *sample)
{
    struct tracepoint_hit hit = tracepoints_decode(reader->perfdata->tracepoints, sample);
    if (hit.kind == TRACEPOINT_SWITCH && !reader->has_switch_records)
        visit_switch(reader, event, &hit);
    if (hit.kind == TRACEPOINT_SWITCH || hit.kind == TRACEPOINT_OTHER)
        return;
    if (hit.kind == TRACEPOINT_WAKEUP) {
        event.kind = SIDEBAND_WAKEUP;
        event.woken_tid = hit.other_tid;
        event.by_interrupt = hit.in_interrupt;
    } else {
        event.kind =
            hit.kind == TRACEPOINT_SYSCALL_ENTER ? SIDEBAND_SYSCALL_ENTER : SIDEBAND_SYSCALL_EXIT;
        event.result = hit.result;
        event.syscall =
            hit.syscall ? hit.syscall : name_syscall(reader, sample, hit.syscall_number);
    }
    reader->visit(reader->context, &event);
}

static void visit_sample(struct sideband_reader *reader, struct sideband_event event, uint16_t misc,
                         const struct perf_sample *sample)
{
    event.kind = SIDEBAND_SAMPLE;
    event.period = profiled_event_period(sample);
    call_chain_read(&reader->chain, reader->recording->machine, misc, sample, &event);
    reader->visit(reader->context, &event);
}

static void visit_record(struct sideband_reader *reader, const struct perf_record *record,
                         const struct perf_sample *sample)
{
    struct sideband_event event = {
        .time = sample->time, .pid = sample->pid, .tid = sample->tid, .cpu = sample->cpu};
    if (record->type == PERF_RECORD_SAMPLE) {
        if (sample->event->is_profiled)
            visit_sample(reader, event, record->misc, sample);
        visit_tracepoint(reader, event, sample);
        return;
    }
    if (record->type == PERF_RECORD_EXIT) {
        struct cursor body = record->body;
        event.kind = SIDEBAND_THREAD_EXIT;
        event.pid = (int32_t)cursor_u64(&body);
        event.tid = (int32_t)cursor_u32(&body);
    } else {
        bool is_out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
        event.kind = is_out ? SIDEBAND_SWITCH_OUT : SIDEBAND_SWITCH_IN;
        event.preempted = is_out && record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    }
    reader->visit(reader->context, &event);
}

static bool next_event(const struct sideband_reader *reader, struct record_iterator *at,
                       struct perf_record *record, struct perf_sample *sample)
{
    while (record_next(at, record))
        if (((record->type == PERF_RECORD_SAMPLE && !reader->skips_samples) ||
             record->type == PERF_RECORD_EXIT || record->type == PERF_RECORD_SWITCH ||
             record->type == PERF_RECORD_SWITCH_CPU_WIDE) &&
            record_sample(at->perfdata, record, sample) && sample->time)
            return true;
    return false;
}

static void find_stretches(struct sideband_reader *reader)
{
    struct perf_record record;
    struct perf_sample sample;
    uint64_t last_time = UINT64_MAX;
    for (struct record_iterator at = {.perfdata = reader->perfdata}, before = at;
         next_event(reader, &at, &record, &sample); before = at, last_time = sample.time)
        if (sample.time < last_time)
            vector_push(&reader->stretches,
                        (struct stretch){{sample.time, reader->stretches.count, 0}, before});
}

/* Visits a stretch's next record, and says whether the stretch has more. */
static bool advance(struct sideband_reader *reader, struct stretch *stretch)
{
    struct perf_record record;
    struct perf_sample sample;
    if (!next_event(reader, &stretch->next, &record, &sample))
        return false;
    visit_record(reader, &record, &sample);
    struct record_iterator ahead = stretch->next;
    if (!next_event(reader, &ahead, &record, &sample) || sample.time < stretch->node.key)
        return false;
    stretch->node.key = sample.time;
    return true;
}

static void read_all(const struct recording *recording, bool skips_samples,
                     void (*visit)(void *context, const struct sideband_event *event),
                     void *context)
{
    const struct perfdata *perfdata = recording->perfdata;
    if (!perfdata)
        return;
    struct sideband_reader reader = {
        .recording = recording,
        .perfdata = perfdata,
        .has_switch_records = perfdata_has_switch_records(perfdata),
        .skips_samples = skips_samples,
        .visit = visit,
        .context = context,
    };
    find_stretches(&reader);
    struct heap heap = {0};
    VECTOR_EACH (stretch, &reader.stretches)
        heap_place(&heap, &stretch->node);
    for (struct heap_node *first; (first = heap_first(&heap));)
        (advance(&reader, (struct stretch *)first) ? heap_place : heap_remove)(&heap, first);
    vector_free(&heap.nodes);
    vector_free(&reader.stretches);
    call_chain_free(&reader.chain);
    string_table_free(&reader.syscall_names);
    map_free(&reader.syscalls);
}

void sideband_each(const struct recording *recording,
                   void (*visit)(void *context, const struct sideband_event *event), void *context)
{
    read_all(recording, false, visit, context);
}

void sideband_each_but_samples(const struct recording *recording,
                               void (*visit)(void *context, const struct sideband_event *event),
                               void *context)
{
    read_all(recording, true, visit, context);
}
