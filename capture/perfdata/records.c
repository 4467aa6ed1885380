/* The records that a recorder makes up itself. */
#include "base/fatal.h"
#include "base/memory.h"
#include "capture/perfdata/writer_private.h"

#include <limits.h>

/* Returns where the record starts, for end_record. */
static size_t begin_record(struct perf_writer *writer, uint32_t type, uint16_t misc)
{
    size_t start = writer->pending.size;
    struct perf_event_header header = {.type = type, .misc = misc};
    buffer_append(&writer->pending, &header, sizeof header);
    return start;
}

static void append_trailer(struct perf_writer *writer, const struct perf_origin *origin)
{
    uint64_t number = origin->id ? map_get(&writer->event_numbers, origin->id, 0) : 1;
    if (!number || number > writer->events.count)
        BUG("a record belongs to no event");
    const struct perf_event_attr *attr = &writer->events.items[number - 1].attr;
    uint64_t fields = attr->sample_id_all ? attr->sample_type : 0;
    struct buffer *out = &writer->pending;
    if (fields & PERF_SAMPLE_TID) {
        buffer_u32(out, (uint32_t)origin->pid);
        buffer_u32(out, (uint32_t)origin->tid);
    }
    if (fields & PERF_SAMPLE_TIME)
        buffer_u64(out, origin->time);
    if (fields & PERF_SAMPLE_ID)
        buffer_u64(out, origin->id);
    if (fields & PERF_SAMPLE_STREAM_ID)
        buffer_u64(out, origin->id);
    if (fields & PERF_SAMPLE_CPU)
        buffer_u64(out, (uint32_t)origin->cpu);
    if (fields & PERF_SAMPLE_IDENTIFIER)
        buffer_u64(out, origin->id);
}

/* `origin` is NULL for a record with no trailer. */
static void end_record(struct perf_writer *writer, size_t start, const struct perf_origin *origin)
{
    struct buffer *out = &writer->pending;
    buffer_zeros(out, (start - out->size) % 8);
    if (origin)
        append_trailer(writer, origin);
    if (out->size - start > UINT16_MAX)
        BUG("a record of %zu bytes", out->size - start);
    uint16_t size = (uint16_t)(out->size - start);
    memcpy(out->bytes + start + offsetof(struct perf_event_header, size), &size, sizeof size);
    perf_writer_flush_if_full(writer);
}

void perf_writer_record(struct perf_writer *writer, const struct perf_origin *origin, uint32_t type,
                        uint16_t misc, const void *body, size_t size)
{
    size_t start = begin_record(writer, type, misc);
    buffer_append(&writer->pending, body, size);
    end_record(writer, start, origin);
}

void perf_writer_user_record(struct perf_writer *writer, enum perf_user_record type,
                             const void *body, size_t size)
{
    perf_writer_record(writer, NULL, type, 0, body, size);
}

void perf_writer_id_index(struct perf_writer *writer)
{
    enum {
        IDS_PER_RECORD = 2000
    };
    VECTOR_EACH (event, &writer->events) {
        for (size_t first = 0; first < event->ids.count; first += IDS_PER_RECORD) {
            size_t count = LESSER(event->ids.count - first, (size_t)IDS_PER_RECORD);
            size_t start = begin_record(writer, PERF_USER_ID_INDEX, 0);
            buffer_u64(&writer->pending, count);
            for (size_t i = first; i < first + count; i++) {
                const struct perf_event_id *id = &event->ids.items[i];
                int64_t entry[] = {(int64_t)id->id, id->index, id->cpu, id->tid};
                buffer_append(&writer->pending, entry, sizeof entry);
            }
            end_record(writer, start, NULL);
        }
    }
}

void perf_writer_time_conversion(struct perf_writer *writer,
                                 const struct time_conversion *conversion)
{
    enum {
        HAS_TIME_ZERO = 1,
        IS_SHORT = 1 << 8
    };
    uint64_t capabilities = HAS_TIME_ZERO | (conversion->mask ? IS_SHORT : 0);
    uint64_t body[] = {conversion->shift,  conversion->mult, conversion->zero,
                       conversion->cycles, conversion->mask, capabilities};
    perf_writer_user_record(writer, PERF_USER_TIME_CONV, body, sizeof body);
}

void perf_writer_auxtrace_info(struct perf_writer *writer, enum perf_auxtrace_kind kind,
                               const uint64_t *words, size_t count)
{
    size_t start = begin_record(writer, PERF_USER_AUXTRACE_INFO, 0);
    buffer_u64(&writer->pending, kind);
    buffer_append(&writer->pending, words, count * sizeof *words);
    end_record(writer, start, NULL);
}

void perf_writer_auxtrace(struct perf_writer *writer, const struct perf_auxtrace *trace)
{
    size_t size = trace->sizes[0] + trace->sizes[1], padding = -size % 8;
    struct perf_auxtrace_record record = {
        .header = {.type = PERF_USER_AUXTRACE, .size = sizeof record},
        .size = size + padding,
        .offset = trace->offset,
        .reference = trace->reference,
        .index = (uint32_t)trace->index,
        .tid = (uint32_t)trace->tid,
        .cpu = (uint32_t)trace->cpu,
    };
    struct buffer *out = &writer->pending;
    vector_push(&writer->auxtraces,
                (struct perf_section){writer->header.data.size + out->size, sizeof record});
    buffer_append(out, &record, sizeof record);
    buffer_append(out, trace->parts[0], trace->sizes[0]);
    buffer_append(out, trace->parts[1], trace->sizes[1]);
    buffer_zeros(out, padding);
    perf_writer_flush_if_full(writer);
}

static void append_thread(struct buffer *out, const struct perf_origin *origin)
{
    buffer_u32(out, (uint32_t)origin->pid);
    buffer_u32(out, (uint32_t)origin->tid);
}

static void append_name(struct buffer *out, const char *name)
{
    buffer_append(out, name, strnlen(name, PATH_MAX - 1));
    buffer_u8(out, 0);
}

void perf_writer_comm(struct perf_writer *writer, const struct perf_origin *origin,
                      const char *name, bool is_exec)
{
    size_t start = begin_record(writer, PERF_RECORD_COMM, is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
    append_thread(&writer->pending, origin);
    append_name(&writer->pending, name);
    end_record(writer, start, origin);
}

void perf_writer_mmap(struct perf_writer *writer, const struct perf_origin *origin,
                      const struct perf_mapping *mapping)
{
    const struct build_id *id = &mapping->build_id;
    uint16_t misc = (mapping->is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
                    (mapping->is_data ? PERF_RECORD_MISC_MMAP_DATA : 0) |
                    (id->size ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0);
    size_t start = begin_record(writer, PERF_RECORD_MMAP2, misc);
    struct buffer *out = &writer->pending;
    append_thread(out, origin);
    buffer_u64(out, mapping->start);
    buffer_u64(out, mapping->size);
    buffer_u64(out, mapping->offset);
    if (id->size) {
        buffer_u32(out, id->size);
        buffer_append(out, id->bytes, sizeof id->bytes);
    } else {
        buffer_u32(out, mapping->major);
        buffer_u32(out, mapping->minor);
        buffer_u64(out, mapping->inode);
        buffer_u64(out, 0);
    }
    buffer_u32(out, mapping->protection);
    buffer_u32(out, mapping->flags);
    append_name(out, mapping->path);
    end_record(writer, start, origin);
}

void perf_writer_task(struct perf_writer *writer, const struct perf_origin *origin, uint32_t type,
                      int32_t parent_pid, int32_t parent_tid)
{
    struct {
        int32_t pid, parent_pid, tid, parent_tid;
        uint64_t time;
    } body = {origin->pid, parent_pid, origin->tid, parent_tid, origin->time};
    perf_writer_record(writer, origin, type, 0, &body, sizeof body);
}

void perf_writer_switch(struct perf_writer *writer, const struct perf_origin *origin, uint16_t misc)
{
    perf_writer_record(writer, origin, PERF_RECORD_SWITCH, misc, NULL, 0);
}

void perf_writer_itrace_start(struct perf_writer *writer, const struct perf_origin *origin)
{
    int32_t body[] = {origin->pid, origin->tid};
    perf_writer_record(writer, origin, PERF_RECORD_ITRACE_START, 0, body, sizeof body);
}

void perf_writer_aux(struct perf_writer *writer, const struct perf_origin *origin, uint64_t offset,
                     uint64_t size, uint64_t flags)
{
    uint64_t body[] = {offset, size, flags};
    perf_writer_record(writer, origin, PERF_RECORD_AUX, 0, body, sizeof body);
}
