#include "export/inventory.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/string_table.h"
#include "decode/coresight.h"
#include "decode/coresight/mtb.h"
#include "decode/gotrace/summary.h"
#include "decode/itm.h"
#include "decode/packets.h"
#include "decode/perfdata/perfdata.h"
#include "decode/processes.h"
#include "decode/schedule.h"
#include "decode/storage.h"
#include "export/names.h"

#include <inttypes.h>

static const char *const source_titles[] = {
    [SOURCE_NONE] = "no branch trace and no samples",
    [SOURCE_PT] = "Intel PT",
    [SOURCE_CORESIGHT] = "Arm CoreSight",
    [SOURCE_SAMPLE] = "samples; no branch trace",
    [SOURCE_GO_TRACE] = "the Go runtime's own events",
    [SOURCE_MTB] = "a Cortex-M's Micro Trace Buffer",
    [SOURCE_ITM] = "a Cortex-M's ITM and DWT; no branch trace",
};

static const struct {
    const char *key, *title;
    enum perf_feature feature;
} descriptions[] = {
    {"host", "Host", PERF_FEATURE_HOSTNAME},
    {"kernel", "Kernel", PERF_FEATURE_OSRELEASE},
    {"processor", "Processor", PERF_FEATURE_CPUDESC},
    {"recorder", "Recorder", PERF_FEATURE_VERSION},
};

struct packet_counts {
    struct string_table kinds;
    VECTOR(uint64_t) counts; /* by the number of the kind */
};

static bool count_packet(void *context, const struct listed_packet *packet)
{
    struct packet_counts *packets = context;
    uint32_t kind = string_table_intern(&packets->kinds, packet->kind);
    vector_cover(&packets->counts, kind);
    packets->counts.items[kind]++;
    return true;
}

struct stream_totals {
    uint64_t bytes, holes;
};

static struct stream_totals totals_of(const struct trace_stream *stream)
{
    struct stream_totals totals = {.holes = stream->ends_in_hole};
    VECTOR_EACH (chunk, &stream->chunks) {
        totals.bytes += chunk->size;
        totals.holes += chunk->after_hole;
    }
    return totals;
}

/* The caller frees it. NULL if the recording does not say. */
static char *command_line(const struct perfdata *perfdata)
{
    struct cursor words = perfdata->features[PERF_FEATURE_CMDLINE];
    struct buffer line = {0};
    for (uint32_t count = cursor_u32(&words); count-- && !words.overrun;)
        buffer_printf(&line, "%s%s", line.size ? " " : "", perf_feature_read_string(&words));
    return line.bytes ? buffer_string(&line) : NULL;
}

static void json_code_entry(struct json *json, const char *path, const struct build_id *id,
                            const struct image *image, const char *problem)
{
    json_begin_object(json, NULL);
    json_string(json, "path", path);
    json_string(json, "build_id", id->size && !id->is_checksum ? build_id_text(id).text : NULL);
    json_bool(json, "found", image);
    json_string(json, "problem", problem);
    json_end_object(json);
}

static void json_code(struct json *json, const struct input_storage *storage)
{
    json_begin_array(json, "code");
    size_t count;
    struct code_file *const *files = code_files_all(storage->code, &count);
    for (size_t i = 0; i < count; i++) {
        if (!code_file_has_content(files[i]))
            continue;
        const struct found_code *found = code_file_open(files[i]);
        json_code_entry(json, code_file_name(files[i]), code_file_build_id(files[i]), found->image,
                        found->problem);
    }
    VECTOR_EACH (given, &storage->images)
        if (given->has_address || !count)
            json_code_entry(json, image_path(given->image), image_build_id(given->image),
                            given->image, NULL);
    json_end_array(json);
}

static void json_perfdata(struct json *json, const struct recording *recording)
{
    const struct perfdata *perfdata = recording->perfdata;
    json_bool(json, "complete", !perfdata->is_incomplete);
    for (size_t i = 0; i < COUNT_OF(descriptions); i++)
        json_string(json, descriptions[i].key, perfdata_text(perfdata, descriptions[i].feature));
    char *command = command_line(perfdata);
    json_string(json, "command", command);
    free(command);
    json_number(json, "first_time", perfdata->first_time);
    json_number(json, "last_time", perfdata->last_time);
    json_number(json, "processes", processes_count(recording->processes));
    json_number(json, "threads", processes_thread_count(recording->processes));
    json_begin_array(json, "events");
    VECTOR_EACH (event, &perfdata->events) {
        json_begin_object(json, NULL);
        json_string(json, "name", event->name);
        json_number(json, "type", event->attr.type);
        json_number(json, "config", event->attr.config);
        json_number(json, "samples", event->samples);
        json_end_object(json);
    }
    json_end_array(json);
}

static void json_streams(struct json *json, const struct recording *recording)
{
    json_begin_array(json, "streams");
    VECTOR_EACH (stream, &recording->streams) {
        json_begin_object(json, NULL);
        json_signed(json, "cpu", stream->cpu);
        json_signed(json, "tid", stream->cpu < 0 ? stream->tid : -1);
        json_number(json, "bytes", totals_of(stream).bytes);
        json_number(json, "holes", totals_of(stream).holes);
        json_number(json, "switches", schedule_count_switches(recording->schedule, stream->cpu));
        json_end_object(json);
    }
    json_end_array(json);
}

/* That of its first record or event; 0 if it has none. */
static uint64_t date_of(const struct recording *recording, const struct gotrace_summary *go_trace)
{
    if (go_trace)
        return recording_date(recording, go_trace->first_time);
    return recording->perfdata ? recording_date(recording, recording->perfdata->first_time) : 0;
}

static void write_json(const struct recording *recording, const struct packet_counts *packets,
                       const struct gotrace_summary *go_trace, struct buffer *out)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_string(&json, "form", recording->storage->form);
    json_bool(&json, "packed", recording->storage->pack);
    json_string(&json, "source", trace_source_name(recording->source));
    json_bool(&json, "emulated", recording->emulated);
    json_string(&json, "clock", clock_name(recording->clock));
    uint64_t date = date_of(recording, go_trace);
    json_string(&json, "date", date ? text_date(date).text : NULL);
    json_begin_array(&json, "caveats");
    VECTOR_EACH (caveat, &recording->caveats)
        json_string(&json, NULL, *caveat);
    json_end_array(&json);
    json_string(&json, "fault", recording->fault);
    json_string(&json, "machine", machine_name(recording->machine));
    if (recording->perfdata)
        json_perfdata(&json, recording);
    if (go_trace)
        gotrace_describe_json(go_trace, &json);
    json_streams(&json, recording);
    if (recording->coresight)
        coresight_describe_json(recording, &json);
    json_begin_object(&json, "records");
    if (recording->perfdata)
        VECTOR_EACH (count, &recording->perfdata->counts)
            json_number(&json, record_type_name(count->type).text, count->count);
    json_end_object(&json);
    if (packets) {
        json_begin_object(&json, "packets");
        for (uint32_t kind = 1; kind < packets->counts.count; kind++)
            json_number(&json, string_table_text(&packets->kinds, kind),
                        packets->counts.items[kind]);
        json_end_object(&json);
    }
    json_code(&json, recording->storage);
    json_end_object(&json);
}

/* Writes nothing if `text` is NULL. */
static void text_fact(struct buffer *out, const char *title, const char *text)
{
    if (!text)
        return;
    buffer_printf(out, "%-10s ", title);
    text_append_harmless(out, text);
    buffer_u8(out, '\n');
}

static void text_tally(struct buffer *out, uint64_t count, const char *name)
{
    buffer_printf(out, "  %13s  ", text_count(count).text);
    text_append_harmless(out, name);
    buffer_u8(out, '\n');
}

static void text_perfdata(struct buffer *out, const struct recording *recording)
{
    const struct perfdata *perfdata = recording->perfdata;
    for (size_t i = 0; i < COUNT_OF(descriptions); i++)
        text_fact(out, descriptions[i].title, perfdata_text(perfdata, descriptions[i].feature));
    char *command = command_line(perfdata);
    text_fact(out, "Command", command);
    free(command);
    if (perfdata->last_time > perfdata->first_time)
        text_fact(out, "Duration", text_duration(perfdata->last_time - perfdata->first_time).text);
    text_fact(out, "Processes", text_count(processes_count(recording->processes)).text);
    text_fact(out, "Threads", text_count(processes_thread_count(recording->processes)).text);
    buffer_text(out, "\nSamples by event\n");
    VECTOR_EACH (event, &perfdata->events) {
        char *name = xasprintf("type %u, config 0x%llx", event->attr.type, event->attr.config);
        text_tally(out, event->samples, event->name ? event->name : name);
        free(name);
    }
    buffer_text(out, "\nRecords\n");
    VECTOR_EACH (count, &perfdata->counts)
        text_tally(out, count->count, record_type_name(count->type).text);
}

static void text_streams(struct buffer *out, const struct recording *recording)
{
    if (recording->streams.count || recording->coresight)
        buffer_text(out, "\nTrace\n");
    VECTOR_EACH (stream, &recording->streams) {
        struct stream_totals totals = totals_of(stream);
        buffer_printf(out, "  %13s", text_size(totals.bytes).text);
        if (stream->cpu >= 0)
            buffer_printf(
                out, "  CPU %d, thread switches: %s", stream->cpu,
                text_count(schedule_count_switches(recording->schedule, stream->cpu)).text);
        else if (stream->tid >= 0)
            buffer_printf(out, "  thread %d", stream->tid);
        if (totals.holes)
            buffer_printf(out, ", holes: %s", text_count(totals.holes).text);
        buffer_u8(out, '\n');
    }
    if (recording->coresight)
        coresight_describe(recording, out);
    if (recording->mtb)
        buffer_printf(out, "  MTB: %s\n", counted(recording->mtb->count, "record").text);
    if (recording->itm)
        buffer_printf(out, "  ITM: %s\n", text_size(recording->itm->bytes.left).text);
}

static void text_code_entry(struct buffer *out, const char *state, const char *path,
                            const char *problem)
{
    buffer_printf(out, "  %-8s ", state);
    text_append_harmless(out, path);
    if (problem) {
        buffer_text(out, ": ");
        text_append_harmless(out, problem);
    }
    buffer_u8(out, '\n');
}

static void text_code(struct buffer *out, const struct recording *recording)
{
    const struct input_storage *storage = recording->storage;
    size_t count, missing = 0;
    struct code_file *const *files = code_files_all(storage->code, &count);
    if (count || storage->images.count)
        buffer_text(out, "\nCode\n");
    else if (recording->source == SOURCE_PT)
        buffer_text(out, "\nIt names no code: pass --image FILE[@ADDRESS] to decode it.\n");
    VECTOR_EACH (given, &storage->images)
        text_code_entry(out, "given", image_path(given->image), NULL);
    for (size_t i = 0; i < count; i++) {
        if (!code_file_has_content(files[i]))
            continue;
        const struct found_code *found = code_file_open(files[i]);
        text_code_entry(out, found->image ? "found" : "missing", code_file_name(files[i]),
                        found->problem);
        missing += !found->image;
    }
    if (missing)
        buffer_text(out, "\nA missing file matters only if its code ran. Pass --symfs DIR or "
                         "--image FILE,\nor run 'backtrail pack' on the machine that recorded "
                         "this.\n");
}

static void write_text(const struct recording *recording, const struct packet_counts *packets,
                       const struct gotrace_summary *go_trace, struct buffer *out)
{
    bool is_incomplete = recording->perfdata && recording->perfdata->is_incomplete;
    text_fact(out, "Input", recording->name);
    buffer_printf(out, "%-10s %s%s%s\n", "Form", recording->storage->form,
                  recording->storage->pack ? ", in a pack" : "",
                  is_incomplete ? ", incomplete" : "");
    buffer_printf(out, "%-10s %s%s\n", "Holds", source_titles[recording->source],
                  recording->emulated ? ", emulated: its times are not real" : "");
    VECTOR_EACH (caveat, &recording->caveats)
        text_fact(out, "Note", *caveat);
    uint64_t date = date_of(recording, go_trace);
    text_fact(out, "Date", date ? text_date(date).text : NULL);
    text_fact(out, "Fault", recording->fault);
    text_fact(out, "Clock", clock_name(recording->clock));
    text_fact(out, "Machine", recording->machine ? machine_name(recording->machine) : NULL);
    if (recording->perfdata)
        text_perfdata(out, recording);
    if (go_trace)
        gotrace_describe(go_trace, out);
    text_streams(out, recording);
    if (packets) {
        buffer_text(out, packets->counts.count ? "\nPackets\n" : "\nIt holds no packets.\n");
        for (uint32_t kind = 1; kind < packets->counts.count; kind++)
            text_tally(out, packets->counts.items[kind], string_table_text(&packets->kinds, kind));
    }
    text_code(out, recording);
}

bool inventory_write(const struct recording *recording, const struct inventory_options *options,
                     struct buffer *out, struct error *error)
{
    struct packet_counts packets = {0};
    struct gotrace_summary go_trace;
    bool is_go_trace = recording->source == SOURCE_GO_TRACE;
    bool good = is_go_trace ? gotrace_summarize(recording, &go_trace, error)
                            : !options->packets ||
                                  packets_each(recording, false, count_packet, &packets, error);
    if (good)
        (options->json ? write_json : write_text)(recording, options->packets ? &packets : NULL,
                                                  is_go_trace ? &go_trace : NULL, out);
    string_table_free(&packets.kinds);
    vector_free(&packets.counts);
    return good;
}
