#include "decode/perfdata/perfdata.h"

#include "base/files/prefault.h"
#include "base/formats/perf_status.h"
#include "base/memory.h"
#include "decode/perfdata/tracepoints.h"

#include <ctype.h>
#include <inttypes.h>
#include <zstd.h>

#define COPY_AGAIN "if it was copied, copy it again"

enum {
    PIPE_HEADER_SIZE = 16,
    MAX_RECORD_TYPES = 1024, /* more than this, and the bytes are not records */
};

struct opening {
    struct perfdata *perfdata;
    struct warnings *warnings;
    struct error *error;
    bool has_features;
};

static bool starts_with(struct cursor bytes, const char *magic)
{
    return bytes.left >= 8 && memcmp(bytes.at, magic, 8) == 0;
}

bool perfdata_has_magic(struct cursor bytes)
{
    return starts_with(bytes, PERF_MAGIC) || starts_with(bytes, "2ELIFREP") ||
           starts_with(bytes, "PERFFILE");
}

const char *perf_feature_read_string(struct cursor *feature)
{
    struct cursor text = cursor_take(feature, cursor_u32(feature));
    return cursor_string(&text);
}

const char *perfdata_text(const struct perfdata *perfdata, enum perf_feature feature)
{
    struct cursor bytes = perfdata->features[feature];
    const char *text = perf_feature_read_string(&bytes);
    return *text ? text : NULL;
}

uint64_t perfdata_count(const struct perfdata *perfdata, uint32_t type)
{
    VECTOR_EACH (count, &perfdata->counts)
        if (count->type == type)
            return count->count;
    return 0;
}

bool perfdata_has_switch_records(const struct perfdata *perfdata)
{
    return perfdata_count(perfdata, PERF_RECORD_SWITCH) ||
           perfdata_count(perfdata, PERF_RECORD_SWITCH_CPU_WIDE);
}

static void add_event(struct perfdata *perfdata, struct cursor attr, struct cursor ids)
{
    struct perf_event event = {0};
    if (attr.left)
        memcpy(&event.attr, attr.at, LESSER(attr.left, sizeof event.attr));
    vector_push(&perfdata->events, event);
    while (ids.left >= 8)
        map_set(&perfdata->events_by_id, cursor_u64(&ids), 0, perfdata->events.count);
}

static struct cursor read_section(struct cursor file, struct cursor *table)
{
    uint64_t offset = cursor_u64(table);
    struct cursor section = cursor_slice(file, offset, cursor_u64(table));
    section.overrun |= table->overrun;
    return section;
}

static bool report_bad_header(struct opening *opening)
{
    error_format(opening->error, "%s is cut short or damaged in its header, before any record",
                 opening->perfdata->name);
    return error_hint(opening->error, COPY_AGAIN "; otherwise record again");
}

static bool read_events(struct opening *opening, struct cursor file,
                        const struct perf_file_header *header)
{
    struct cursor table = cursor_slice(file, header->attrs.offset, header->attrs.size);
    if (table.overrun || header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct perf_section))
        return report_bad_header(opening);
    uint64_t id_bytes = 0;
    while (table.left >= header->attr_size) {
        struct cursor attr = cursor_take(&table, header->attr_size - sizeof(struct perf_section));
        struct cursor ids = read_section(file, &table);
        if ((id_bytes += ids.left) > file.left)
            return report_bad_header(opening);
        add_event(opening->perfdata, attr, ids);
    }
    return true;
}

/* Returns false if some are missing. */
static bool read_features(struct opening *opening, struct cursor file,
                          const struct perf_file_header *header)
{
    struct cursor table = cursor_from(cursor_from(file, header->data.offset), header->data.size);
    bool whole = true;
    for (size_t i = 0; i < PERF_FEATURE_LIMIT; i++) {
        if (!(header->features[i / 64] >> i % 64 & 1))
            continue;
        opening->has_features = true;
        struct cursor section = read_section(file, &table);
        whole &= !section.overrun;
        if (!section.overrun)
            opening->perfdata->features[i] = section;
    }
    return whole;
}

static void warn_unfinished(struct opening *opening)
{
    if (opening->perfdata->is_incomplete)
        return;
    opening->perfdata->is_incomplete = true;
    vector_push(&opening->perfdata->caveats,
                "the recording is unfinished: its recorder was killed, or is still running");
    warnings_add(opening->warnings, "its records are read, but it may lack build IDs",
                 "%s is unfinished: its recorder was killed, or is still running",
                 opening->perfdata->name);
}

/* `gap` is what lies between the header and the events. */
static void read_status(struct opening *opening, struct cursor gap)
{
    struct cursor status = cursor_take(&gap, sizeof(struct perf_status));
    if (!starts_with(status, PERF_STATUS_MAGIC))
        return;
    status = cursor_from(status, offsetof(struct perf_status, state));
    uint32_t state = cursor_u32(&status);
    if (state == PERF_STATE_UNFINISHED)
        warn_unfinished(opening);
    opening->perfdata->is_incomplete |= state == PERF_STATE_ENDED_EARLY;
    for (const char *text; *(text = cursor_string(&status));)
        vector_push(&opening->perfdata->caveats, text);
}

static bool read_file_form(struct opening *opening, struct cursor file, uint64_t header_size)
{
    struct perfdata *perfdata = opening->perfdata;
    struct perf_file_header header = {0};
    if (header_size < offsetof(struct perf_file_header, features) || header_size > file.left)
        return report_bad_header(opening);
    memcpy(&header, file.at, LESSER(header_size, sizeof header));
    struct cursor data = cursor_from(file, header.data.offset);
    if (data.overrun || header.data.offset < header_size)
        return report_bad_header(opening);
    if (!read_events(opening, file, &header))
        return false;
    read_status(opening, cursor_slice(file, header_size, header.attrs.offset - header_size));
    if (!header.data.size) {
        warn_unfinished(opening);
    } else if (header.data.size > data.left) {
        perfdata->is_incomplete = true;
        vector_push(&perfdata->caveats, "the recording ends early: its file is cut short");
        warnings_add(opening->warnings, COPY_AGAIN,
                     "%s is cut short: it has %zu of its %" PRIu64 " bytes of records",
                     perfdata->name, data.left, header.data.size);
    } else {
        data.left = header.data.size;
        if (!read_features(opening, file, &header))
            warnings_add(opening->warnings, COPY_AGAIN,
                         "%s is cut short after its records, so it may lack build IDs",
                         perfdata->name);
    }
    vector_push(&perfdata->parts, (struct perf_part){.bytes = data, .offset = header.data.offset});
    return true;
}

static bool read_header(struct opening *opening, struct cursor file)
{
    struct perfdata *perfdata = opening->perfdata;
    if (!starts_with(file, PERF_MAGIC)) {
        error_format(opening->error, "%s is a perf.data of a kind that backtrail does not read: %s",
                     perfdata->name,
                     starts_with(file, "PERFFILE") ? "version 1" : "from a big-endian machine");
        return error_hint(opening->error, "read it with perf");
    }
    struct cursor rest = cursor_from(file, 8);
    uint64_t header_size = cursor_u64(&rest);
    perfdata->is_pipe = header_size == PIPE_HEADER_SIZE;
    if (!perfdata->is_pipe)
        return read_file_form(opening, file, header_size);
    vector_push(&perfdata->parts, (struct perf_part){.bytes = rest, .offset = PIPE_HEADER_SIZE});
    return true;
}

/* A saved pipe can end in what perf said on the terminal. */
static bool is_text(struct cursor bytes)
{
    size_t length = 0;
    while (length < LESSER(bytes.left, 8) &&
           (isprint(bytes.at[length]) || isspace(bytes.at[length])))
        length++;
    return length == 8;
}

static void warn_broken(struct opening *opening, const char *what, uint64_t offset)
{
    if (opening->perfdata->is_incomplete)
        return;
    opening->perfdata->is_incomplete = true;
    vector_push(&opening->perfdata->caveats,
                "the recording ends early: its file is cut short or damaged");
    warnings_add(opening->warnings, "all that comes before it is read; " COPY_AGAIN,
                 "%s is cut short or damaged: %s at byte %" PRIu64 " is broken",
                 opening->perfdata->name, what, offset);
}

enum expansion {
    EXPANSION_DONE,
    EXPANSION_DAMAGED,
    EXPANSION_FAILED,
};

/* All the compressed records of a part are pieces of one zstd stream. */
static enum expansion expand(struct opening *opening, struct perf_part *part, ZSTD_DStream *stream,
                             const struct perf_record *record)
{
    struct cursor body = record->body;
    if (record->type == PERF_USER_COMPRESSED2)
        body = cursor_take(&body, cursor_u64(&body));
    if (body.overrun)
        return EXPANSION_DAMAGED;
    uint8_t block[64 * 1024];
    uint64_t limit = spool_expansion_limit(part->bytes.left);
    ZSTD_inBuffer in = {body.at, body.left, 0};
    ZSTD_outBuffer out;
    do {
        out = (ZSTD_outBuffer){block, sizeof block, 0};
        if (ZSTD_isError(ZSTD_decompressStream(stream, &out, &in)))
            return EXPANSION_DAMAGED;
        if (part->spool.size > limit) {
            error_format(
                opening->error,
                "%s: its compressed records expand too far: the limit for their size is %s",
                opening->perfdata->name, text_size(limit).text);
            error_add_hint(opening->error, "record again without -z");
            return EXPANSION_FAILED;
        }
        if (!spool_append(&part->spool, block, out.pos, opening->error))
            return EXPANSION_FAILED;
    } while (in.pos < in.size || out.pos == out.size);
    vector_push(&part->expanded_ends, part->spool.size);
    return EXPANSION_DONE;
}

static void check_expanded(struct opening *opening, const struct perf_part *part)
{
    struct cursor rest = part->expanded;
    struct perf_record record;
    while (record_read(&rest, &record))
        continue;
    if (rest.left)
        warn_broken(opening, "among the compressed records, the one",
                    part->expanded.left - rest.left);
}

/* Finds where the good records end, and expands the compressed ones. */
static bool survey_part(struct opening *opening, struct perf_part *part)
{
    ZSTD_DStream *stream = NULL;
    enum expansion result = EXPANSION_DONE;
    struct cursor rest = part->bytes;
    struct perf_record record;
    for (struct cursor next = rest; !is_text(rest) && record_read(&next, &record); rest = next) {
        if (record.payload.overrun)
            warn_broken(opening, "the record", part->offset + part->bytes.left - rest.left);
        if (record.type != PERF_USER_COMPRESSED && record.type != PERF_USER_COMPRESSED2)
            continue;
        if (!stream)
            stream = ZSTD_createDStream();
        if ((result = expand(opening, part, stream, &record)) != EXPANSION_DONE)
            break;
    }
    ZSTD_freeDStream(stream);
    if (result == EXPANSION_FAILED || !spool_finish(&part->spool, &part->expanded, opening->error))
        return false;
    part->bytes.left -= rest.left;
    if (is_text(rest) && opening->perfdata->is_pipe)
        warnings_add(opening->warnings, "keep perf's standard error out of the pipe",
                     "%s has text in place of its last %zu bytes of records",
                     opening->perfdata->name, rest.left);
    else if (rest.left)
        warn_broken(opening, "the record", part->offset + part->bytes.left);
    check_expanded(opening, part);
    return true;
}

/* The pipe form carries its header as records. */
static void read_header_record(struct perfdata *perfdata, const struct perf_record *record)
{
    struct cursor body = record->body;
    if (record->type == PERF_USER_ATTR) {
        struct cursor size = cursor_from(body, offsetof(struct perf_event_attr, size));
        uint32_t attr_size = cursor_u32(&size);
        struct cursor attr = cursor_take(&body, attr_size ? attr_size : PERF_ATTR_SIZE_VER0);
        if (!attr.overrun)
            add_event(perfdata, attr, body);
    } else if (record->type == PERF_USER_FEATURE) {
        uint64_t feature = cursor_u64(&body);
        if (feature < PERF_FEATURE_LIMIT)
            perfdata->features[feature] = body;
    } else if (record->type == PERF_USER_TRACING_DATA) {
        perfdata->features[PERF_FEATURE_TRACING_DATA] = record->payload;
    }
}

static int compare_counts(const void *left, const void *right)
{
    return COMPARE(((const struct record_count *)left)->type,
                   ((const struct record_count *)right)->type);
}

static bool count_records(struct opening *opening)
{
    struct perfdata *perfdata = opening->perfdata;
    struct map places = {0};
    struct perf_record record;
    for (struct record_iterator at = {.perfdata = perfdata};
         places.count <= MAX_RECORD_TYPES && record_next(&at, &record);) {
        uint64_t place = map_get(&places, record.type, 0);
        if (!place) {
            vector_push(&perfdata->counts, (struct record_count){record.type, 0});
            map_set(&places, record.type, 0, place = perfdata->counts.count);
        }
        perfdata->counts.items[place - 1].count++;
        read_header_record(perfdata, &record);
    }
    map_free(&places);
    vector_sort(&perfdata->counts, compare_counts);
    if (perfdata->counts.count > MAX_RECORD_TYPES)
        error_format(opening->error, "%s is damaged: it has more than %s types of record",
                     perfdata->name, text_count(MAX_RECORD_TYPES).text);
    else if (!perfdata->counts.count)
        error_format(opening->error, "%s is cut short or damaged: it has a header, but no records",
                     perfdata->name);
    else
        return true;
    return error_hint(opening->error, COPY_AGAIN "; otherwise record again");
}

static void name_events(struct perfdata *perfdata)
{
    struct cursor list = perfdata->features[PERF_FEATURE_EVENT_DESC];
    uint32_t count = cursor_u32(&list);
    uint32_t attr_size = cursor_u32(&list);
    for (size_t i = 0; i < LESSER(count, perfdata->events.count); i++) {
        cursor_bytes(&list, attr_size);
        uint64_t id_count = cursor_u32(&list);
        const char *name = perf_feature_read_string(&list);
        cursor_bytes(&list, id_count * 8);
        if (*name)
            perfdata->events.items[i].name = name;
    }
}

/* Then the records' headers lie all through the file, and mapping it is most of opening it. */
static bool copies_stacks(const struct perfdata *perfdata)
{
    VECTOR_EACH (event, &perfdata->events)
        if (event->attr.sample_type & PERF_SAMPLE_STACK_USER)
            return true;
    return false;
}

struct perfdata *perfdata_open(const char *name, const struct cursor *files, size_t file_count,
                               struct workers *workers, struct warnings *warnings,
                               struct error *error)
{
    struct perfdata *perfdata = xcalloc(1, sizeof *perfdata);
    perfdata->name = name;
    struct opening opening = {perfdata, warnings, error, false};
    bool good = read_header(&opening, files[0]);
    for (size_t i = 1; i < file_count; i++)
        vector_push(&perfdata->parts, (struct perf_part){.bytes = files[i]});
    VECTOR_EACH (part, &perfdata->parts) {
        struct prefault prefault = {0};
        if (good && copies_stacks(perfdata))
            prefault_start(&prefault, workers, part->bytes);
        good = good && survey_part(&opening, part);
        work_queue_abandon(prefault.queue);
    }
    if (!good || !count_records(&opening)) {
        perfdata_close(perfdata);
        return NULL;
    }
    /* A recorder that writes ID_INDEX also writes features, if it gets to its end. */
    if (!perfdata->is_pipe && !opening.has_features && perfdata_count(perfdata, PERF_USER_ID_INDEX))
        warn_unfinished(&opening);
    name_events(perfdata);
    perfdata->tracepoints = tracepoints_read(perfdata, warnings);
    return perfdata;
}

void perfdata_close(struct perfdata *perfdata)
{
    if (!perfdata)
        return;
    tracepoints_free(perfdata->tracepoints);
    VECTOR_EACH (part, &perfdata->parts) {
        spool_free(&part->spool);
        vector_free(&part->expanded_ends);
    }
    vector_free(&perfdata->parts);
    vector_free(&perfdata->events);
    vector_free(&perfdata->counts);
    vector_free(&perfdata->caveats);
    map_free(&perfdata->events_by_id);
    free(perfdata);
}
