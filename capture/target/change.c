#include "capture/target/change.h"

#include "base/memory.h"

#include <stdio.h>

static void parse_mapping(struct cursor *body, uint16_t misc, struct perf_mapping *mapping)
{
    mapping->start = cursor_u64(body);
    mapping->size = cursor_u64(body);
    mapping->offset = cursor_u64(body);
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        struct build_id *id = &mapping->build_id;
        uint8_t size = (uint8_t)cursor_u32(body);
        const uint8_t *bytes = cursor_bytes(body, sizeof id->bytes);
        id->size = bytes ? LESSER(size, sizeof id->bytes) : 0;
        if (bytes)
            memcpy(id->bytes, bytes, id->size);
    } else {
        mapping->major = cursor_u32(body);
        mapping->minor = cursor_u32(body);
        mapping->inode = cursor_u64(body);
        cursor_u64(body);
    }
    mapping->protection = cursor_u32(body);
    mapping->flags = cursor_u32(body);
    mapping->path = cursor_string(body);
}

bool process_change_parse(const struct kernel_record *record, struct process_change *change)
{
    struct cursor body = record->body;
    *change = (struct process_change){.type = record->type, .origin = record->origin};
    change->origin.pid = (int32_t)cursor_u32(&body);
    if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT) {
        change->parent_pid = (int32_t)cursor_u32(&body);
        change->origin.tid = (int32_t)cursor_u32(&body);
        change->parent_tid = (int32_t)cursor_u32(&body);
        return !body.overrun;
    }
    change->origin.tid = (int32_t)cursor_u32(&body);
    if (record->type == PERF_RECORD_COMM) {
        snprintf(change->name, sizeof change->name, "%s", cursor_string(&body));
        change->is_exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
    } else if (record->type == PERF_RECORD_MMAP2) {
        parse_mapping(&body, record->misc, &change->mapping);
    } else {
        return false;
    }
    return !body.overrun;
}

void process_change_write(const struct process_change *change, struct perf_writer *writer)
{
    const struct perf_mapping *mapping = &change->mapping;
    if (change->type == PERF_RECORD_MMAP2) {
        perf_writer_mmap(writer, &change->origin, mapping);
        perf_writer_build_id(writer, mapping->path, &mapping->build_id, mapping->is_kernel);
    } else if (change->type == PERF_RECORD_COMM) {
        perf_writer_comm(writer, &change->origin, change->name, change->is_exec);
    } else {
        perf_writer_task(writer, &change->origin, change->type, change->parent_pid,
                         change->parent_tid);
    }
}
