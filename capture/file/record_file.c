#include "capture/file/record_file.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "capture/system/system_file.h"
#include "config.h"

#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>
#include <zstd.h>

enum {
    BATCH_SIZE = 60 * 1024, /* even incompressible, it fits the 16-bit size of a record */
    COMPRESSION_ZSTD = 1,
    COMPRESSION_LEVEL = 1,
    CLOCK_DATA_VERSION = 1,
};

static void add_text(struct perf_writer *writer, enum perf_feature feature, const char *text)
{
    perf_feature_string(perf_writer_feature(writer, feature), text);
}

/* Decoders choose which errata to work around by this. */
static void describe_cpu(struct perf_writer *writer)
{
    static const char *const id_fields[] = {"vendor_id", "cpu family", "model", "stepping"};
    struct buffer id = {0};
    for (size_t i = 0; i < COUNT_OF(id_fields); i++) {
        char *value = system_file_field("/proc/cpuinfo", id_fields[i]);
        if (*value)
            buffer_printf(&id, "%s%s", i ? "," : "", value);
        free(value);
    }
    if (id.size)
        add_text(writer, PERF_FEATURE_CPUID, buffer_string(&id));
    buffer_free(&id);
    char *name = system_file_field("/proc/cpuinfo", "model name");
    if (*name)
        add_text(writer, PERF_FEATURE_CPUDESC, name);
    free(name);
}

static void describe_machine(struct perf_writer *writer, char *const *command_line)
{
    struct utsname system = {0};
    uname(&system);
    add_text(writer, PERF_FEATURE_HOSTNAME, system.nodename);
    add_text(writer, PERF_FEATURE_OSRELEASE, system.release);
    add_text(writer, PERF_FEATURE_ARCH, system.machine);
    add_text(writer, PERF_FEATURE_VERSION, PACKAGE_STRING);
    describe_cpu(writer);
    struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_NRCPUS);
    buffer_u32(section, (uint32_t)sysconf(_SC_NPROCESSORS_CONF));
    buffer_u32(section, (uint32_t)sysconf(_SC_NPROCESSORS_ONLN));
    uint32_t count = 0;
    while (command_line && command_line[count])
        count++;
    section = perf_writer_feature(writer, PERF_FEATURE_CMDLINE);
    buffer_u32(section, count);
    for (size_t i = 0; i < count; i++)
        perf_feature_string(section, command_line[i]);
}

static void describe_clock(struct perf_writer *writer, struct record_clock *clock)
{
    if (!clock->is_perf)
        buffer_u64(perf_writer_feature(writer, PERF_FEATURE_CLOCKID), 1); /* resolution in ns */
    struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_CLOCK_DATA);
    buffer_u32(section, CLOCK_DATA_VERSION);
    buffer_u32(section, clock->is_perf ? UINT32_MAX : CLOCK_MONOTONIC);
    uint64_t now = record_clock_now(clock);
    buffer_u64(section, clock_nanoseconds(CLOCK_REALTIME));
    buffer_u64(section, now);
}

static void describe_untraced_cpus(struct perf_writer *writer, const struct source *source)
{
    size_t count = source->watched_cpus.ids.count - source->cpus.ids.count;
    if (!count)
        return;
    char *text = xasprintf("%zu of %zu CPUs could not be traced: what ran there is missing", count,
                           source->watched_cpus.ids.count);
    perf_writer_caveat(writer, text);
    free(text);
}

static void describe_hardware(struct perf_writer *writer, const struct record_setup *setup)
{
    const struct source *source = &setup->source;
    struct time_conversion conversion = record_clock_conversion(&setup->clock);
    if (conversion.mult)
        perf_writer_time_conversion(writer, &conversion);
    if (source->kind == RECORD_PT)
        source_describe_pt(source, setup->options, &conversion, writer);
    else
        source_describe_coresight(source, setup->options, writer);
    describe_untraced_cpus(writer, source);
    struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_PMU_MAPPINGS);
    buffer_u32(section, 1);
    buffer_u32(section, source->pmu.type);
    perf_feature_string(section, source->pmu.name);
}

static void begin_compression(struct record_file *file)
{
    file->compressor = ZSTD_createCCtx();
    if (!file->compressor)
        fatal_out_of_memory();
    /* The version, the method, its level, the ratio if known, and the most that a record holds. */
    const uint32_t fields[] = {0, COMPRESSION_ZSTD, COMPRESSION_LEVEL, 0, UINT16_MAX + 1};
    buffer_append(perf_writer_feature(file->writer, PERF_FEATURE_COMPRESSED), fields,
                  sizeof fields);
}

void record_file_begin(struct record_file *file, struct perf_writer *writer,
                       struct record_setup *setup)
{
    *file = (struct record_file){.setup = setup, .writer = writer};
    VECTOR_EACH (event, &setup->events.events)
        if (event->role != ROLE_TRIGGER)
            perf_writer_event(writer, &event->attr, event->name, event->ids.items,
                              event->ids.count);
    perf_writer_id_index(writer);
    describe_machine(writer, setup->options->command_line);
    describe_clock(writer, &setup->clock);
    if (source_is_hardware(&setup->source))
        describe_hardware(writer, setup);
    const struct buffer *formats = &setup->tracepoints.formats;
    if (formats->size)
        buffer_append(perf_writer_feature(writer, PERF_FEATURE_TRACING_DATA), formats->bytes,
                      formats->size);
    if (setup->options->compress)
        begin_compression(file);
}

static void compress_batch(struct record_file *file)
{
    if (!file->batch.size)
        return;
    struct {
        struct perf_event_header header;
        uint8_t frame[UINT16_MAX - sizeof(struct perf_event_header)];
    } record;
    size_t size = ZSTD_compressCCtx(file->compressor, record.frame, sizeof record.frame,
                                    file->batch.bytes, file->batch.size, COMPRESSION_LEVEL);
    file->batch.size = 0;
    if (ZSTD_isError(size))
        BUG("zstd: %s", ZSTD_getErrorName(size));
    record.header = (struct perf_event_header){.type = PERF_USER_COMPRESSED,
                                               .size = (uint16_t)(sizeof record.header + size)};
    perf_writer_raw(file->writer, &record, record.header.size);
}

void record_file_add(struct record_file *file, const struct kernel_record *record)
{
    struct cursor bytes = record->whole;
    file->round_has_records = true;
    file->samples += record->type == PERF_RECORD_SAMPLE &&
                     event_set_event_of(&file->setup->events, record->origin.id) ==
                         file->setup->events.events.items;
    /* perf looks for AUX records, for one, only outside compressed ones. */
    bool is_frequent = record->type == PERF_RECORD_SAMPLE || record->type == PERF_RECORD_SWITCH ||
                       record->type == PERF_RECORD_SWITCH_CPU_WIDE;
    if (!file->compressor || !is_frequent || bytes.left > BATCH_SIZE) {
        perf_writer_raw(file->writer, bytes.at, bytes.left);
        return;
    }
    if (file->batch.size + bytes.left > BATCH_SIZE)
        compress_batch(file);
    buffer_append(&file->batch, bytes.at, bytes.left);
}

void record_file_add_change(void *context, struct process_change *change)
{
    struct record_file *file = context;
    file->round_has_records = true;
    process_change_write(change, file->writer);
}

void record_file_add_trace(struct record_file *file, const struct cpu_ring *ring,
                           struct perf_auxtrace *trace)
{
    trace->reference = source_reference();
    /* perf 6.12 finds a CoreSight queue by its CPU, and crashes if the ring's index differs. */
    trace->index =
        file->setup->source.kind == RECORD_CORESIGHT && ring->cpu >= 0 ? ring->cpu : ring->index;
    trace->cpu = ring->cpu;
    trace->tid = file->setup->events.settings.threads->ids.items[0];
    perf_writer_auxtrace(file->writer, trace);
    file->trace_bytes += trace->sizes[0] + trace->sizes[1];
    file->round_has_records = true;
}

void record_file_end_round(struct record_file *file)
{
    compress_batch(file);
    if (file->round_has_records)
        perf_writer_user_record(file->writer, PERF_USER_FINISHED_ROUND, NULL, 0);
    file->round_has_records = false;
}

bool record_file_finish(struct record_file *file, struct saved_file *saved, struct error *error)
{
    record_file_end_round(file);
    saved->size = perf_writer_size(file->writer);
    saved->trace_bytes = file->trace_bytes;
    saved->samples = file->samples;
    bool written = perf_writer_finish(file->writer, error);
    file->writer = NULL;
    record_file_discard(file);
    return written;
}

void record_file_discard(struct record_file *file)
{
    perf_writer_discard(file->writer);
    ZSTD_freeCCtx(file->compressor);
    buffer_free(&file->batch);
    *file = (struct record_file){0};
}
