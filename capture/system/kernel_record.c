#include "capture/system/kernel_record.h"

enum {
    TRAILER_SIZE = 32
};

static void read_thread_time_and_cpu(struct cursor *fields, struct perf_origin *origin)
{
    origin->pid = (int32_t)cursor_u32(fields);
    origin->tid = (int32_t)cursor_u32(fields);
    origin->time = cursor_u64(fields);
    origin->cpu = (int32_t)cursor_u64(fields);
}

bool kernel_record_next(struct cursor *records, struct kernel_record *record)
{
    struct cursor header = *records;
    *record = (struct kernel_record){.type = cursor_u32(&header)};
    record->misc = cursor_u16(&header);
    record->whole = cursor_take(records, cursor_u16(&header));
    struct cursor fields = cursor_from(record->whole, sizeof(struct perf_event_header));
    if (record->type == PERF_RECORD_SAMPLE) {
        record->origin.id = cursor_u64(&fields);
        record->address = cursor_u64(&fields);
        read_thread_time_and_cpu(&fields, &record->origin);
        record->body = fields;
    } else {
        record->body = cursor_take(&fields, fields.left - TRAILER_SIZE);
        read_thread_time_and_cpu(&fields, &record->origin);
        record->origin.id = cursor_u64(&fields);
    }
    return !fields.overrun;
}

uint64_t kernel_record_lost(const struct kernel_record *record)
{
    struct cursor count = cursor_from(record->body, sizeof(uint64_t));
    return record->type == PERF_RECORD_LOST ? cursor_u64(&count) : 0;
}

void kernel_record_append(struct buffer *records, uint32_t type, const struct perf_origin *origin,
                          struct cursor body)
{
    size_t padding = -body.left % 8;
    struct perf_event_header header = {
        .type = type, .size = (uint16_t)(sizeof header + body.left + padding + TRAILER_SIZE)};
    buffer_append(records, &header, sizeof header);
    buffer_append(records, body.at, body.left);
    buffer_zeros(records, padding);
    buffer_u32(records, (uint32_t)origin->pid);
    buffer_u32(records, (uint32_t)origin->tid);
    buffer_u64(records, origin->time);
    buffer_u64(records, (uint32_t)origin->cpu);
    buffer_u64(records, origin->id);
}
