#include "base/memory.h"
#include "decode/perfdata/perfdata.h"
#include "export/dump/listing.h"

#include <inttypes.h>

/* A record's first fields, each a letter and a name: d for a 32-bit number, u for a 64-bit one, x
 * for that in hex, and s for a string. */
static const char *const layouts[] = {
    [PERF_RECORD_LOST] = "u:id u:lost",
    [PERF_RECORD_COMM] = "d:pid d:tid s:name",
    [PERF_RECORD_EXIT] = "d:pid d:ppid d:tid d:ptid",
    [PERF_RECORD_FORK] = "d:pid d:ppid d:tid d:ptid",
    [PERF_RECORD_AUX] = "x:offset x:size x:flags",
    [PERF_RECORD_ITRACE_START] = "d:pid d:tid",
    [PERF_RECORD_LOST_SAMPLES] = "u:lost",
    [PERF_RECORD_SWITCH_CPU_WIDE] = "d:other_pid d:other_tid",
    [PERF_RECORD_TEXT_POKE] = "x:address",
    [PERF_RECORD_AUX_OUTPUT_HW_ID] = "x:id",
    [PERF_USER_ATTR] = "d:type d:size x:config",
    [PERF_USER_TRACING_DATA] = "d:size",
    [PERF_USER_ID_INDEX] = "u:count",
    [PERF_USER_AUXTRACE_INFO] = "d:kind",
    [PERF_USER_AUXTRACE] = "x:size x:offset x:reference d:index d:tid d:cpu",
    [PERF_USER_TIME_CONV] = "u:shift u:mult u:zero",
    [PERF_USER_FEATURE] = "u:feature",
};

static void append_fields(struct buffer *out, const char *layout, struct cursor body)
{
    while (*layout) {
        size_t length = strcspn(layout, " ");
        buffer_printf(out, " %.*s=", (int)length - 2, layout + 2);
        if (*layout == 'd')
            buffer_printf(out, "%d", (int32_t)cursor_u32(&body));
        else if (*layout == 'u')
            buffer_printf(out, "%" PRIu64, cursor_u64(&body));
        else if (*layout == 'x')
            buffer_printf(out, "0x%" PRIx64, cursor_u64(&body));
        else
            text_append_harmless(out, cursor_string(&body));
        layout += length + (layout[length] == ' ');
    }
}

static void append_file(struct buffer *out, const struct build_id *id, const char *path)
{
    if (id->size)
        buffer_printf(out, " %s=%s", id->is_checksum ? "checksum" : "build_id",
                      build_id_text(id).text);
    buffer_text(out, " path=");
    text_append_harmless(out, path);
}

static void append_sample(struct buffer *out, const struct perf_sample *sample)
{
    buffer_printf(out, " ip=0x%" PRIx64 " period=%" PRIu64 " chain=%zu", sample->ip, sample->period,
                  sample->chain.left / 8);
    if (sample->event && sample->event->name) {
        buffer_text(out, " event=");
        text_append_harmless(out, sample->event->name);
    }
}

static void append_details(struct buffer *out, const struct perf_record *record,
                           const struct perf_sample *sample)
{
    uint32_t type = record->type;
    if (type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC)
        buffer_text(out, " exec");
    if (type == PERF_RECORD_SWITCH || type == PERF_RECORD_SWITCH_CPU_WIDE)
        buffer_text(out, !(record->misc & PERF_RECORD_MISC_SWITCH_OUT)        ? " in"
                         : record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? " out preempted"
                                                                              : " out");
    struct mmap_record mmap;
    if ((type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2) && record_mmap(record, &mmap)) {
        buffer_printf(
            out, " %s pid=%d tid=%d start=0x%" PRIx64 " size=0x%" PRIx64 " offset=0x%" PRIx64,
            mmap.is_code ? "code" : "data", mmap.pid, mmap.tid, mmap.start, mmap.size, mmap.offset);
        append_file(out, &mmap.build_id, mmap.path);
    } else if (type == PERF_USER_BUILD_ID && record_build_id(record, &mmap.build_id, &mmap.path)) {
        append_file(out, &mmap.build_id, mmap.path);
    } else if (type == PERF_RECORD_SAMPLE) {
        append_sample(out, sample);
    } else if (type < COUNT_OF(layouts) && layouts[type]) {
        append_fields(out, layouts[type], record->body);
    } else if (type != PERF_RECORD_SWITCH && record->body.left) {
        buffer_printf(out, " bytes=%zu", record->body.left);
    }
}

static bool is_selected(const struct view *view, const struct perf_sample *sample)
{
    return sample->time >= view->from && (!view->until || sample->time <= view->until) &&
           view_selects_thread(view, sample->pid, (uint32_t)sample->tid, sample->cpu);
}

bool listing_records(const struct listing *listing, struct error *error)
{
    const struct perfdata *perfdata = listing->recording->perfdata;
    if (!perfdata) {
        error_format(error, "%s is no perf.data, so it has no records", listing->recording->name);
        return error_hint(error, "'backtrail info' shows what it does hold");
    }
    struct buffer out = {0};
    struct perf_record record;
    for (struct record_iterator at = {.perfdata = perfdata};
         !output_has_failed(listing->output) && record_next(&at, &record);) {
        struct perf_sample sample;
        if (!record_type_is_known(record.type) || !record_sample(perfdata, &record, &sample))
            sample = (struct perf_sample){.pid = -1, .tid = -1, .cpu = -1};
        if (!is_selected(listing->view, &sample))
            continue;
        buffer_printf(&out, "%c%08" PRIx64 " %7d %3d %6" PRIu64 ".%09" PRIu64 " %s",
                      record.was_compressed ? 'z' : ' ', record.offset, sample.tid, sample.cpu,
                      sample.time / 1000000000, sample.time % 1000000000,
                      record_type_name(record.type).text);
        append_details(&out, &record, &sample);
        buffer_u8(&out, '\n');
        output_drain_if_full(listing->output, &out);
    }
    output_drain(listing->output, &out);
    buffer_free(&out);
    return true;
}
