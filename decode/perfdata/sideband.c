#include "decode/sideband.h"

#include "base/heap.h"
#include "base/memory.h"
#include "decode/perfdata/syscalls.h"
#include "decode/perfdata/tracepoints.h"
#include "decode/recording.h"

/* The recorder copies each CPU's ring in turn, so a file is a row of stretches that are each in
 * time order. Merging them takes memory for the stretches, not for the records. */
struct stretch {
    struct heap_node node; /* its key is the time of the next record */
    struct record_iterator next;
};

struct sideband_reader {
    const struct recording *recording;
    const struct perfdata *perfdata;
    const struct perf_event *sampled;
    bool has_switch_records;
    void (*visit)(void *context, const struct sideband_event *event);
    void *context;
    VECTOR(struct stretch) stretches;
    VECTOR(uint64_t) chain;
    struct syscall_names syscalls;
};

static const struct perf_event *sampled_event(const struct perfdata *perfdata)
{
    VECTOR_EACH (event, &perfdata->events)
        if (event->samples && event->attr.type != PERF_TYPE_TRACEPOINT &&
            event->attr.type != PERF_TYPE_BREAKPOINT)
            return event;
    return NULL;
}

/* A hybrid processor counts one thing with an event for each kind of core. */
static bool counts_the_same(const struct perf_event *event, const struct perf_event *other)
{
    return other && event->attr.type == other->attr.type &&
           (uint32_t)event->attr.config == (uint32_t)other->attr.config;
}

struct sampling sideband_sampling(const struct recording *recording)
{
    const struct perf_event *event =
        recording->perfdata ? sampled_event(recording->perfdata) : NULL;
    if (!event)
        return (struct sampling){0};
    const struct perf_event_attr *attr = &event->attr;
    bool is_timer = attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
    struct sampling sampling = {
        .event = event->name ? event->name
                 : is_timer  ? "a timer"
                             : "a counter",
        .lacks_callers =
            !(attr->sample_type & PERF_SAMPLE_CALLCHAIN) || attr->exclude_callchain_user,
    };
    if (attr->freq && attr->sample_freq)
        sampling.interval = 1000000000 / attr->sample_freq;
    else if (is_timer)
        sampling.interval = attr->sample_period;
    return sampling;
}

static void read_chain(struct sideband_reader *reader, const struct perf_sample *sample)
{
    reader->chain.count = 0;
    bool is_exact = true, is_guest = false;
    for (struct cursor chain = sample->chain; chain.left;) {
        uint64_t address = cursor_u64(&chain);
        if (address >= (uint64_t)PERF_CONTEXT_MAX) {
            is_exact = true;
            is_guest = address <= (uint64_t)PERF_CONTEXT_GUEST;
        } else if (address && !is_guest) {
            vector_push(&reader->chain, address - !is_exact);
            is_exact = false;
        }
    }
    if (!reader->chain.count)
        vector_push(&reader->chain, sample->ip);
}

static void visit_switch(struct sideband_reader *reader, struct sideband_event event,
                         const struct tracepoint_hit *hit)
{
    event.kind = hit->exited ? SIDEBAND_THREAD_EXIT : SIDEBAND_SWITCH_OUT;
    event.preempted = hit->preempted;
    reader->visit(reader->context, &event);
    /* Of a thread that is not recorded, this is the only sign: its leaving will not be seen. */
    if (!recording_has_thread(reader->recording, hit->other_tid))
        return;
    event.kind = SIDEBAND_SWITCH_IN;
    event.preempted = false;
    event.tid = hit->other_tid;
    event.pid = recording_thread_pid(reader->recording, event.tid);
    reader->visit(reader->context, &event);
}

static void visit_sample(struct sideband_reader *reader, struct sideband_event event,
                         const struct perf_sample *sample)
{
    struct tracepoint_hit hit = tracepoints_decode(reader->perfdata->tracepoints, sample);
    if (hit.kind == TRACEPOINT_SWITCH) {
        if (!reader->has_switch_records)
            visit_switch(reader, event, &hit);
        return;
    }
    if (hit.kind == TRACEPOINT_WAKEUP) {
        event.kind = SIDEBAND_WAKEUP;
        event.woken_tid = hit.other_tid;
        event.by_interrupt = hit.in_interrupt;
    } else if (hit.kind != TRACEPOINT_OTHER) {
        event.kind =
            hit.kind == TRACEPOINT_SYSCALL_ENTER ? SIDEBAND_SYSCALL_ENTER : SIDEBAND_SYSCALL_EXIT;
        event.result = hit.result;
        event.syscall = hit.syscall ? hit.syscall
                                    : syscall_name(&reader->syscalls, reader->recording->machine,
                                                   hit.syscall_number);
    } else if (counts_the_same(sample->event, reader->sampled)) {
        read_chain(reader, sample);
        event.kind = SIDEBAND_SAMPLE;
        event.chain = reader->chain.items;
        event.chain_length = reader->chain.count;
    } else {
        return;
    }
    reader->visit(reader->context, &event);
}

static void visit_record(struct sideband_reader *reader, const struct perf_record *record,
                         const struct perf_sample *sample)
{
    struct sideband_event event = {
        .time = sample->time, .pid = sample->pid, .tid = sample->tid, .cpu = sample->cpu};
    if (record->type == PERF_RECORD_SAMPLE) {
        visit_sample(reader, event, sample);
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

static bool next_event(struct record_iterator *at, struct perf_record *record,
                       struct perf_sample *sample)
{
    while (record_next(at, record))
        if ((record->type == PERF_RECORD_SAMPLE || record->type == PERF_RECORD_EXIT ||
             record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE) &&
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
         next_event(&at, &record, &sample); before = at, last_time = sample.time)
        if (sample.time < last_time)
            vector_push(&reader->stretches,
                        (struct stretch){{sample.time, reader->stretches.count, 0}, before});
}

/* Visits a stretch's next record, and says whether the stretch has more. */
static bool advance(struct sideband_reader *reader, struct stretch *stretch)
{
    struct perf_record record;
    struct perf_sample sample;
    if (!next_event(&stretch->next, &record, &sample))
        return false;
    visit_record(reader, &record, &sample);
    struct record_iterator ahead = stretch->next;
    if (!next_event(&ahead, &record, &sample) || sample.time < stretch->node.key)
        return false;
    stretch->node.key = sample.time;
    return true;
}

void sideband_each(const struct recording *recording,
                   void (*visit)(void *context, const struct sideband_event *event), void *context)
{
    const struct perfdata *perfdata = recording->perfdata;
    if (!perfdata)
        return;
    struct sideband_reader reader = {
        .recording = recording,
        .perfdata = perfdata,
        .sampled = sampled_event(perfdata),
        .has_switch_records = perfdata_has_switch_records(perfdata),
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
    vector_free(&reader.chain);
    syscall_names_free(&reader.syscalls);
}
