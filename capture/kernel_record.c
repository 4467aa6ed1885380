#include "capture/kernel_record.h"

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
