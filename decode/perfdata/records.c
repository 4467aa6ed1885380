#include "base/memory.h"
#include "decode/perfdata/perfdata.h"
#include "image/search/code_cache.h"

#include <stdio.h>
#include <sys/mman.h>

static const char *const names[] = {
    [1] = "MMAP",
    "LOST",
    "COMM",
    "EXIT",
    "THROTTLE",
    "UNTHROTTLE",
    "FORK",
    "READ",
    "SAMPLE",
    "MMAP2",
    "AUX",
    "ITRACE_START",
    "LOST_SAMPLES",
    "SWITCH",
    "SWITCH_CPU_WIDE",
    "NAMESPACES",
    "KSYMBOL",
    "BPF_EVENT",
    "CGROUP",
    "TEXT_POKE",
    "AUX_OUTPUT_HW_ID",
    [PERF_USER_ATTR] = "ATTR",
    "EVENT_TYPE",
    "TRACING_DATA",
    "BUILD_ID",
    "FINISHED_ROUND",
    "ID_INDEX",
    "AUXTRACE_INFO",
    "AUXTRACE",
    "AUXTRACE_ERROR",
    "THREAD_MAP",
    "CPU_MAP",
    "STAT_CONFIG",
    "STAT",
    "STAT_ROUND",
    "EVENT_UPDATE",
    "TIME_CONV",
    "FEATURE",
    "COMPRESSED",
    "FINISHED_INIT",
    "COMPRESSED2",
};

bool record_type_is_known(uint32_t type)
{
    return type < COUNT_OF(names) && names[type];
}

struct short_text record_type_name(uint32_t type)
{
    struct short_text name;
    if (record_type_is_known(type))
        snprintf(name.text, sizeof name.text, "%s", names[type]);
    else
        snprintf(name.text, sizeof name.text, "UNKNOWN_%u", type);
    return name;
}

/* Records with copies of stacks lie pages apart, so each one's header would be a cache miss that
 * waits for the last. Neighbours are mostly of one size, which tells where to fetch ahead. */
static void prefetch_ahead(struct cursor rest, size_t size)
{
    const size_t line = 64, lines = 6, records_ahead = 2;
    if (size < 16 * line || rest.left < (records_ahead + 1) * size)
        return;
    for (size_t i = 0; i <= lines; i++)
        __builtin_prefetch(rest.at + records_ahead * size + i * line - line);
}

bool record_read(struct cursor *bytes, struct perf_record *record)
{
    struct cursor rest = *bytes;
    *record = (struct perf_record){.type = cursor_u32(&rest)};
    record->misc = cursor_u16(&rest);
    uint16_t size = cursor_u16(&rest);
    record->body = cursor_take(&rest, size - sizeof(struct perf_event_header));
    if (rest.overrun)
        return false;
    if (record->type == PERF_USER_AUXTRACE || record->type == PERF_USER_TRACING_DATA) {
        struct cursor body = record->body;
        uint64_t wanted = cursor_number(&body, record->type == PERF_USER_AUXTRACE ? 8 : 4);
        record->payload = cursor_take(&rest, LESSER(wanted, rest.left));
        record->payload.overrun = record->payload.left < wanted;
    }
    prefetch_ahead(rest, size);
    *bytes = rest;
    return true;
}

/* A record can straddle compressed ones. It comes after the one that completes it. */
static bool next_expanded(struct record_iterator *iterator, const struct perf_part *part,
                          struct perf_record *record)
{
    if (!iterator->compressed_seen)
        return false;
    uint64_t end = part->expanded_ends.items[iterator->compressed_seen - 1];
    struct cursor bytes =
        cursor_slice(part->expanded, iterator->expanded_offset, end - iterator->expanded_offset);
    if (!record_read(&bytes, record))
        return false;
    record->offset = iterator->expanded_offset;
    record->was_compressed = true;
    iterator->expanded_offset = end - bytes.left;
    return true;
}

bool record_next(struct record_iterator *iterator, struct perf_record *record)
{
    const struct perfdata *perfdata = iterator->perfdata;
    while (iterator->part < perfdata->parts.count) {
        const struct perf_part *part = &perfdata->parts.items[iterator->part];
        if (next_expanded(iterator, part, record))
            return true;
        struct cursor bytes = cursor_from(part->bytes, iterator->offset);
        if (record_read(&bytes, record)) {
            record->offset = part->offset + iterator->offset;
            iterator->offset = part->bytes.left - bytes.left;
            if (record->type == PERF_USER_COMPRESSED || record->type == PERF_USER_COMPRESSED2)
                iterator->compressed_seen += iterator->compressed_seen < part->expanded_ends.count;
            return true;
        }
        *iterator = (struct record_iterator){.perfdata = perfdata, .part = iterator->part + 1};
    }
    return false;
}

static size_t size_of_fields(uint64_t fields)
{
    return 8 * (size_t)__builtin_popcountll(fields);
}

/* Events that differ in their fields must keep the ID in one place, so the first one tells where.
 */
static const struct perf_event *event_of(const struct perfdata *perfdata,
                                         const struct perf_record *record)
{
    const struct perf_event *first = perfdata->events.items;
    uint64_t fields = first->attr.sample_type;
    if (perfdata->events.count == 1 || !(fields & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER)))
        return first;
    uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    if (fields & PERF_SAMPLE_IDENTIFIER)
        before = after = 0;
    struct cursor id =
        cursor_from(record->body, record->type == PERF_RECORD_SAMPLE
                                      ? size_of_fields(fields & before)
                                      : record->body.left - 8 - size_of_fields(fields & after));
    uint64_t number = map_get(&perfdata->events_by_id, cursor_u64(&id), 0);
    return number ? first + number - 1 : first;
}

static uint64_t optional_u64(struct cursor *body, uint64_t is_present)
{
    return is_present ? cursor_u64(body) : 0;
}

/* The fields that a sample and a sample ID share, in their common order. */
static void read_identity(struct cursor *body, uint64_t fields, struct perf_sample *sample)
{
    if (fields & PERF_SAMPLE_TID) {
        sample->pid = (int32_t)cursor_u32(body);
        sample->tid = (int32_t)cursor_u32(body);
    }
    sample->time = optional_u64(body, fields & PERF_SAMPLE_TIME);
    if (sample->time == UINT64_MAX)
        sample->time = 0;
    optional_u64(body, fields & PERF_SAMPLE_ADDR);
    if (fields & PERF_SAMPLE_ID)
        sample->id = cursor_u64(body);
    optional_u64(body, fields & PERF_SAMPLE_STREAM_ID);
    if (fields & PERF_SAMPLE_CPU)
        sample->cpu = (int32_t)cursor_u64(body);
}

static struct cursor take_items(struct cursor *body, uint64_t count, size_t item_size)
{
    return cursor_take(body, LESSER(count, (uint64_t)UINT32_MAX) * item_size);
}

static void skip_counts(struct cursor *body, uint64_t format)
{
    uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(body) : 1;
    cursor_bytes(body, size_of_fields(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
                                                PERF_FORMAT_TOTAL_TIME_RUNNING)));
    take_items(body, count, 8 + size_of_fields(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
}

/* Bits of branch_sample_type that older headers lack. */
enum {
    BRANCHES_HAVE_INDEX = 1 << 17,
    BRANCHES_HAVE_COUNTERS = 1 << 19,
};

static struct cursor take_branches(struct cursor *body, uint64_t format)
{
    uint64_t count = cursor_u64(body);
    optional_u64(body, format & BRANCHES_HAVE_INDEX);
    struct cursor branches = take_items(body, count, sizeof(struct perf_branch_entry));
    if (format & BRANCHES_HAVE_COUNTERS)
        take_items(body, count, 8);
    return branches;
}

/* A kernel thread has no user registers, and no room for a stack. */
static void read_user_state(struct cursor *body, const struct perf_event_attr *attr,
                            struct perf_sample *sample)
{
    uint64_t abi = optional_u64(body, attr->sample_type & PERF_SAMPLE_REGS_USER);
    if (abi)
        sample->user_registers = cursor_take(body, size_of_fields(attr->sample_regs_user));
    sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
    uint64_t room = optional_u64(body, attr->sample_type & PERF_SAMPLE_STACK_USER);
    if (!room)
        return;
    struct cursor copy = cursor_take(body, room);
    uint64_t size = cursor_u64(body);
    sample->user_stack = cursor_take(&copy, size);
    sample->is_stack_cut = size == room;
    body->overrun |= copy.overrun;
}

/* The kernel writes the trace last, though its header file lists the page sizes after it. */
static struct cursor take_trace(struct cursor *body, const struct perf_event_attr *attr)
{
    uint64_t fields = attr->sample_type;
    optional_u64(body, fields & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
    cursor_bytes(body, size_of_fields(fields & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION)));
    if (optional_u64(body, fields & PERF_SAMPLE_REGS_INTR))
        cursor_bytes(body, size_of_fields(attr->sample_regs_intr));
    cursor_bytes(
        body, size_of_fields(fields & (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP |
                                       PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE)));
    return take_items(body, cursor_u64(body), 1);
}

bool record_sample(const struct perfdata *perfdata, const struct perf_record *record,
                   struct perf_sample *sample)
{
    *sample = (struct perf_sample){.pid = -1, .tid = -1, .cpu = -1};
    if (!perfdata->events.count || record->type >= PERF_USER_ATTR ||
        (record->type != PERF_RECORD_SAMPLE && !perfdata->events.items->attr.sample_id_all))
        return true;
    sample->event = event_of(perfdata, record);
    const struct perf_event_attr *attr = &sample->event->attr;
    uint64_t fields = attr->sample_type;
    struct cursor body = record->body;
    if (record->type != PERF_RECORD_SAMPLE) {
        fields &= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                  PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
        cursor_bytes(&body, body.left - size_of_fields(fields));
        read_identity(&body, fields, sample);
        return !body.overrun;
    }
    sample->id = optional_u64(&body, fields & PERF_SAMPLE_IDENTIFIER);
    sample->ip = optional_u64(&body, fields & PERF_SAMPLE_IP);
    read_identity(&body, fields, sample);
    sample->period = optional_u64(&body, fields & PERF_SAMPLE_PERIOD);
    if (fields & PERF_SAMPLE_READ)
        skip_counts(&body, attr->read_format);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        sample->chain = take_items(&body, cursor_u64(&body), 8);
    if (fields & PERF_SAMPLE_RAW)
        sample->raw = take_items(&body, cursor_u32(&body), 1);
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        sample->branches = take_branches(&body, attr->branch_sample_type);
    read_user_state(&body, attr, sample);
    if (fields & PERF_SAMPLE_AUX)
        sample->aux = take_trace(&body, attr);
    return !body.overrun;
}

static void set_build_id(struct build_id *id, const uint8_t *bytes, size_t size)
{
    *id = (struct build_id){.size = bytes ? (uint8_t)LESSER(size, sizeof id->bytes) : 0};
    if (id->size)
        memcpy(id->bytes, bytes, id->size);
}

static void read_file_identity(struct cursor identity, uint16_t misc, struct build_id *id)
{
    uint32_t first = cursor_u32(&identity);
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        set_build_id(id, cursor_bytes(&identity, sizeof id->bytes), (uint8_t)first);
    } else if (first == CODE_CACHE_CHECKSUM_MAJOR) {
        cursor_u32(&identity);
        *id = code_cache_checksum_key(cursor_u64(&identity));
        id->is_checksum = true;
    }
}

bool record_mmap(const struct perf_record *record, struct mmap_record *mmap)
{
    struct cursor body = record->body;
    *mmap = (struct mmap_record){.is_code = !(record->misc & PERF_RECORD_MISC_MMAP_DATA)};
    mmap->pid = (int32_t)cursor_u32(&body);
    mmap->tid = (int32_t)cursor_u32(&body);
    mmap->start = cursor_u64(&body);
    mmap->size = cursor_u64(&body);
    mmap->offset = cursor_u64(&body);
    if (record->type == PERF_RECORD_MMAP2) {
        read_file_identity(cursor_take(&body, 24), record->misc, &mmap->build_id);
        uint32_t protection = cursor_u32(&body);
        cursor_u32(&body);
        mmap->is_code &= !protection || protection & PROT_EXEC;
    }
    mmap->path = cursor_string(&body);
    return !body.overrun;
}

bool record_build_id(const struct perf_record *record, struct build_id *id, const char **path)
{
    const uint16_t has_size = 1 << 15;
    struct cursor body = record->body;
    cursor_u32(&body);
    const uint8_t *bytes = cursor_bytes(&body, sizeof id->bytes);
    uint8_t size = (uint8_t)cursor_u32(&body);
    set_build_id(id, bytes, record->misc & has_size ? size : sizeof id->bytes);
    *path = cursor_string(&body);
    return !body.overrun;
}
