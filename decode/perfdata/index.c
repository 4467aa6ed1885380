#include "decode/perfdata/index.h"

#include "base/memory.h"
#include "decode/coresight.h"
#include "decode/perfdata/aux_samples.h"
#include "decode/perfdata/aux_streams.h"
#include "decode/perfdata/tasks.h"
#include "decode/perfdata/tracepoints.h"
#include "decode/processes.h"
#include "decode/pt/errata.h"
#include "decode/schedule.h"

#include <time.h>

struct indexer {
    struct recording *recording;
    struct perfdata *perfdata;
    struct aux_streams streams;
    struct task_records tasks;
    uint32_t aux_kind;
    uint64_t pt_info[PERF_PT_INFO_WORDS];
    const char *pt_filter; /* NULL if there is none */
    bool has_switch_records, has_trace, has_aux_samples;
    bool skips_trace; /* since --event asks for the samples beside it */
    uint64_t lost_records, lost_samples, partial_aux, malformed;
};

static void add_cpu_event(struct indexer *indexer, const struct perf_sample *sample,
                          struct cpu_event event)
{
    event.time = sample->time;
    event.cpu = sample->cpu;
    if (event.cpu >= 0 && event.time && indexer->has_trace)
        schedule_add(indexer->recording->schedule, event);
}

static void add_switch_in(struct indexer *indexer, const struct perf_sample *sample, int32_t tid,
                          int32_t previous_tid)
{
    add_cpu_event(
        indexer, sample,
        (struct cpu_event){.kind = CPU_SWITCH_IN, .tid = tid, .previous_tid = previous_tid});
}

static void read_switch(struct indexer *indexer, const struct perf_record *record,
                        const struct perf_sample *sample)
{
    bool is_out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
    if (record->type == PERF_RECORD_SWITCH) {
        add_cpu_event(indexer, sample,
                      (struct cpu_event){.kind = is_out ? CPU_SWITCH_OUT : CPU_SWITCH_IN,
                                         .tid = sample->tid,
                                         .previous_tid = -1});
        return;
    }
    struct cursor body = record->body;
    int32_t other_pid = (int32_t)cursor_u32(&body);
    int32_t other_tid = (int32_t)cursor_u32(&body);
    processes_note_thread(indexer->recording->processes, other_pid, other_tid, NULL);
    add_switch_in(indexer, sample, is_out ? other_tid : sample->tid,
                  is_out ? sample->tid : other_tid);
}

static void read_trace_start(struct indexer *indexer, struct cursor body,
                             const struct perf_sample *sample)
{
    int32_t pid = (int32_t)cursor_u32(&body);
    int32_t tid = (int32_t)cursor_u32(&body);
    processes_note_thread(indexer->recording->processes, pid, tid, NULL);
    add_switch_in(indexer, sample, tid, -1);
}

static void read_sample(struct indexer *indexer, const struct perf_sample *sample)
{
    if (!sample->event)
        return;
    struct perfdata *perfdata = indexer->perfdata;
    perfdata->events.items[sample->event - perfdata->events.items].samples++;
    if (indexer->has_switch_records)
        return;
    struct tracepoint_hit hit = tracepoints_decode(perfdata->tracepoints, sample);
    if (hit.kind == TRACEPOINT_SWITCH)
        add_switch_in(indexer, sample, hit.other_tid, sample->tid);
}

static void read_aux(struct indexer *indexer, struct cursor body, const struct perf_sample *sample)
{
    uint64_t end = cursor_u64(&body);
    end += cursor_u64(&body);
    uint64_t flags = cursor_u64(&body);
    add_cpu_event(indexer, sample,
                  (struct cpu_event){.kind = CPU_TRACE_STOP,
                                     .tid = sample->tid,
                                     .aux_offset = flags & PERF_AUX_FLAG_OVERWRITE ? 0 : end});
    indexer->partial_aux += (flags & PERF_AUX_FLAG_PARTIAL) != 0;
    if (flags & PERF_AUX_FLAG_TRUNCATED && !(flags & PERF_AUX_FLAG_OVERWRITE))
        vector_push(&indexer->streams.holes, (struct aux_hole){sample->cpu, sample->tid, end});
}

static void read_aux_info(struct indexer *indexer, struct cursor body)
{
    indexer->aux_kind = (uint32_t)cursor_u64(&body);
    for (size_t i = 0; i < PERF_PT_INFO_WORDS; i++)
        indexer->pt_info[i] = cursor_u64(&body);
    indexer->pt_filter = indexer->pt_info[PERF_PT_FILTER_LENGTH] ? cursor_string(&body) : NULL;
}

static void read_time_conversion(struct time_conversion *conversion, struct cursor body)
{
    conversion->shift = cursor_u64(&body);
    conversion->mult = cursor_u64(&body);
    conversion->zero = cursor_u64(&body);
    uint64_t cycles = cursor_u64(&body);
    uint64_t mask = cursor_u64(&body);
    cursor_u8(&body);
    bool is_short = cursor_u8(&body);
    conversion->cycles = is_short ? cycles : 0;
    conversion->mask = is_short ? mask : 0;
}

static void read_record(struct indexer *indexer, const struct perf_record *record,
                        const struct perf_sample *sample)
{
    struct cursor body = record->body;
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        read_sample(indexer, sample);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        read_switch(indexer, record, sample);
        break;
    case PERF_RECORD_ITRACE_START:
        read_trace_start(indexer, body, sample);
        break;
    case PERF_RECORD_AUX:
        read_aux(indexer, body, sample);
        break;
    case PERF_RECORD_LOST:
        cursor_u64(&body);
        indexer->lost_records += cursor_u64(&body);
        add_cpu_event(indexer, sample,
                      (struct cpu_event){.kind = CPU_RECORDS_LOST, .tid = sample->tid});
        break;
    case PERF_RECORD_EXIT:
        add_cpu_event(indexer, sample,
                      (struct cpu_event){.kind = CPU_THREAD_EXIT, .tid = sample->tid});
        break;
    case PERF_RECORD_LOST_SAMPLES:
        indexer->lost_samples += cursor_u64(&body);
        break;
    case PERF_USER_AUXTRACE:
        aux_streams_add_trace(&indexer->streams, record);
        break;
    case PERF_USER_AUXTRACE_INFO:
        read_aux_info(indexer, body);
        break;
    case PERF_USER_TIME_CONV:
        read_time_conversion(&indexer->recording->conversion, body);
        break;
    default:
        indexer->malformed += !task_records_add(&indexer->tasks, record, sample);
    }
}

static void note_time(struct perfdata *perfdata, uint64_t time)
{
    if (!perfdata->first_time || time < perfdata->first_time)
        perfdata->first_time = time;
    perfdata->last_time = GREATER(perfdata->last_time, time);
}

static bool read_records(struct indexer *indexer, struct error *error)
{
    struct recording *recording = indexer->recording;
    struct perf_record record;
    struct perf_sample sample;
    for (struct record_iterator at = {.perfdata = indexer->perfdata}; record_next(&at, &record);) {
        bool is_trace = record.type == PERF_USER_AUXTRACE ||
                        record.type == PERF_USER_AUXTRACE_INFO || record.type == PERF_RECORD_AUX;
        if (!record_type_is_known(record.type) || (is_trace && indexer->skips_trace))
            continue;
        if (!record_sample(indexer->perfdata, &record, &sample)) {
            indexer->malformed++;
            continue;
        }
        if (sample.time) {
            note_time(indexer->perfdata, sample.time);
            processes_note_thread(recording->processes, sample.pid, sample.tid, NULL);
        }
        read_record(indexer, &record, &sample);
        struct coresight_record passed = {record.type, record.body, sample.pid,
                                          sample.tid,  sample.cpu,  sample.time};
        if ((record.type == PERF_USER_AUXTRACE_INFO || record.type == PERF_RECORD_AUX ||
             record.type == PERF_RECORD_AUX_OUTPUT_HW_ID) &&
            indexer->aux_kind == PERF_AUXTRACE_KIND_CORESIGHT &&
            !coresight_add_record(recording, &passed, error))
            return false;
    }
    return true;
}

static enum machine machine_named(const char *name)
{
    if (!name)
        return MACHINE_UNKNOWN;
    if (strcmp(name, "x86_64") == 0)
        return MACHINE_X86_64;
    if (strcmp(name, "aarch64") == 0 || strcmp(name, "arm64") == 0)
        return MACHINE_ARM64;
    if (text_starts_with(name, "arm"))
        return MACHINE_ARM;
    return text_ends_with(name, "86") ? MACHINE_X86 : MACHINE_UNKNOWN;
}

static void read_machine_and_clock(struct recording *recording)
{
    const struct perfdata *perfdata = recording->perfdata;
    recording->machine = machine_named(perfdata_text(perfdata, PERF_FEATURE_ARCH));
    const char *processor = perfdata_text(perfdata, PERF_FEATURE_CPUDESC);
    recording->emulated = processor && text_starts_with(processor, PERF_EMULATED_LABEL);
    recording->has_kernel_events = perfdata->tracepoints != NULL;
    const struct perf_event *first = perfdata->events.items;
    recording->is_monotonic =
        perfdata->events.count && first->attr.use_clockid && first->attr.clockid == CLOCK_MONOTONIC;
    struct cursor clock = cursor_from(perfdata->features[PERF_FEATURE_CLOCK_DATA], 8);
    uint64_t wall_time = cursor_u64(&clock);
    recording->wall_clock_offset = (int64_t)(wall_time - cursor_u64(&clock));
    recording->has_wall_clock = !clock.overrun;
}

/* The recording does not say where CycThresh is, but the hardware fixes that. */
static bool has_fine_cycles(uint64_t config, const uint64_t *info)
{
    enum {
        THRESHOLD_SHIFT = 19,
        THRESHOLD_256_CYCLES = 9
    };
    return config & info[PERF_PT_CYC_BIT] &&
           (config >> THRESHOLD_SHIFT & 15) <= THRESHOLD_256_CYCLES;
}

/* The recording says which bits of the event's configuration mean what. */
static void read_pt_settings(struct indexer *indexer)
{
    struct recording *recording = indexer->recording;
    const uint64_t *info = indexer->pt_info;
    uint64_t config = 0, period_bits = info[PERF_PT_MTC_PERIOD_BITS];
    bool has_times = false;
    VECTOR_EACH (event, &indexer->perfdata->events)
        if (event->attr.type == info[PERF_PT_PMU_TYPE]) {
            config |= event->attr.config;
            has_times |= (event->attr.sample_type & PERF_SAMPLE_TIME) != 0;
        }
    recording->pt = (struct pt_settings){
        .mtc_period = period_bits ? (config & period_bits) >> __builtin_ctzll(period_bits) & 15 : 0,
        .tsc_ctc_numerator = (uint32_t)info[PERF_PT_TSC_CTC_NUMERATOR],
        .tsc_ctc_denominator = (uint32_t)info[PERF_PT_TSC_CTC_DENOMINATOR],
        .non_turbo_ratio = (uint32_t)info[PERF_PT_NON_TURBO_RATIO],
        .no_return_compression = config & info[PERF_PT_NORETCOMP_BIT],
        .dates_each_packet = has_fine_cycles(config, info),
        .errata = pt_errata_of(perfdata_text(indexer->perfdata, PERF_FEATURE_CPUID)),
    };
    if (indexer->pt_filter)
        pt_filter_parse(indexer->pt_filter, &recording->pt.filter);
    recording->conversion = (struct time_conversion){0};
    recording->clock =
        config & info[PERF_PT_TSC_BIT] ? TRACE_CLOCK_TICKS : TRACE_CLOCK_INSTRUCTIONS;
    if (recording->clock == TRACE_CLOCK_TICKS && info[PERF_PT_HAS_TIME_ZERO] &&
        info[PERF_PT_TIME_MULT]) {
        recording->clock = TRACE_CLOCK_NS;
        recording->conversion.shift = info[PERF_PT_TIME_SHIFT];
        recording->conversion.mult = info[PERF_PT_TIME_MULT];
        recording->conversion.zero = info[PERF_PT_TIME_ZERO];
    }
    indexer->tasks.ignores_time = recording->clock != TRACE_CLOCK_NS || !has_times;
    recording->source = SOURCE_PT;
    if (recording->machine != MACHINE_X86)
        recording->machine = MACHINE_X86_64;
}

static void warn_of_count(const struct indexer *indexer, struct warnings *warnings, uint64_t count,
                          const char *what, const char *hint)
{
    if (count)
        warnings_add(warnings, hint, "%s: %s: %s", indexer->recording->name, what,
                     text_count(count).text);
}

static void warn_of_losses(const struct indexer *indexer, struct warnings *warnings)
{
    const char *larger = "record with a larger buffer (-m), or record less";
    warn_of_count(indexer, warnings, indexer->streams.holes.count,
                  "places where trace was lost to a full buffer", larger);
    warn_of_count(indexer, warnings, indexer->lost_records,
                  "records lost, which may have been mappings or thread switches", larger);
    warn_of_count(indexer, warnings, indexer->lost_samples, "samples lost", NULL);
    warn_of_count(indexer, warnings, indexer->partial_aux,
                  "stretches of trace that omit a virtual machine's run", NULL);
    warn_of_count(indexer, warnings, indexer->malformed, "damaged records skipped", NULL);
    if (indexer->recording->source != SOURCE_SAMPLE && indexer->aux_kind)
        warn_of_count(indexer, warnings, perfdata_count(indexer->perfdata, PERF_RECORD_TEXT_POKE),
                      "changes to kernel code that are not applied, and can cause gaps", NULL);
}

static bool choose_source(struct indexer *indexer, const struct input_options *options,
                          struct warnings *warnings, struct error *error)
{
    struct recording *recording = indexer->recording;
    if (recording->coresight)
        return coresight_open_perf(recording, options, warnings, error);
    if (recording->source == SOURCE_PT) {
        aux_streams_join_pt(&indexer->streams,
                            indexer->pt_info[PERF_PT_SNAPSHOT_MODE] || indexer->has_aux_samples);
        if (recording->clock != TRACE_CLOCK_NS)
            recording->is_monotonic = recording->has_wall_clock = recording->has_kernel_events =
                false;
        if (!recording->streams.count)
            warnings_add(warnings,
                         indexer->has_aux_samples
                             ? "--event NAME shows its samples"
                             : "a snapshot holds trace only once it has been triggered",
                         "%s was set up for Intel PT, but holds no trace", recording->name);
        return true;
    }
    if (recording->streams.count)
        warnings_add(warnings, NULL, "%s holds AUX data that is neither Intel PT nor CoreSight",
                     recording->name);
    if (perfdata_count(indexer->perfdata, PERF_RECORD_SAMPLE))
        recording->source = SOURCE_SAMPLE;
    return true;
}

bool perfdata_index(struct recording *recording, struct code_files *code,
                    const struct input_options *options, struct warnings *warnings,
                    struct error *error)
{
    struct indexer indexer = {
        .recording = recording,
        .perfdata = recording->perfdata,
        .streams = {.recording = recording},
        .has_switch_records = perfdata_has_switch_records(recording->perfdata),
        .has_aux_samples = aux_samples_are_recorded(recording->perfdata),
        .skips_trace = options->event && perfdata_count(recording->perfdata, PERF_RECORD_SAMPLE),
    };
    indexer.has_trace =
        !indexer.skips_trace &&
        (indexer.has_aux_samples || perfdata_count(recording->perfdata, PERF_USER_AUXTRACE));
    recording->schedule = xcalloc(1, sizeof *recording->schedule);
    read_machine_and_clock(recording);
    VECTOR_EACH (caveat, &recording->perfdata->caveats)
        recording_add_caveat(recording, *caveat);
    bool good = read_records(&indexer, error);
    if (good) {
        if (indexer.aux_kind == PERF_AUXTRACE_KIND_PT && !recording->coresight)
            read_pt_settings(&indexer);
        if (recording->source == SOURCE_PT && indexer.has_aux_samples)
            aux_samples_add(&indexer.streams, warnings);
        code_files_describe_host(code, perfdata_text(indexer.perfdata, PERF_FEATURE_HOSTNAME),
                                 perfdata_text(indexer.perfdata, PERF_FEATURE_OSRELEASE),
                                 recording->coresight || recording->source == SOURCE_PT);
        task_records_apply(&indexer.tasks, recording, code);
        schedule_seal(recording->schedule, recording, indexer.tasks.ignores_time);
        aux_streams_find_processes(&indexer.streams);
        good = choose_source(&indexer, options, warnings, error);
        recording->shares_kernel_clock = recording->clock == TRACE_CLOCK_NS &&
                                         !indexer.tasks.ignores_time &&
                                         !(recording->coresight && options->clock_hz);
        warn_of_losses(&indexer, warnings);
    }
    task_records_free(&indexer.tasks);
    aux_streams_free(&indexer.streams);
    return good;
}
