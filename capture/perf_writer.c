#include "capture/perf_writer.h"

#include "base/fatal.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/string_table.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FLUSH_SIZE = 1024 * 1024,
    NAME_ALIGNMENT = 64,
    BUILD_ID_HAS_SIZE = 1 << 15,
};

struct event {
    struct perf_event_attr attr;
    char *name;
    VECTOR(struct perf_event_id) ids;
};

struct perf_writer {
    char *path;
    int descriptor; /* -1 until the first flush */
    int failure;    /* errno of the first failure */
    struct perf_file_header header;
    struct buffer pending;
    VECTOR(struct event) events;
    struct map event_numbers; /* id -> place in `events`, from 1 */
    struct buffer features[PERF_FEATURE_LIMIT];
    bool has_feature[PERF_FEATURE_LIMIT];
    VECTOR(struct perf_section) auxtraces; /* offsets count from the start of the data */
    struct string_table listed_files;
};

static bool describe_failure(const char *path, int failure, struct error *error)
{
    error_format(error, "cannot write %s: %s", path, strerror(failure));
    if (failure == ENOSPC || failure == EDQUOT || failure == EFBIG)
        return error_hint(error, "free some space, or write to another disk with -o");
    return error_hint(error, "name a file in a folder that exists and that you may write to");
}

/* Returns 0, or the errno that creating `path` would give. */
static int check_writable(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        if (!S_ISCHR(status.st_mode))
            return S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
        return access(path, W_OK) == 0 ? 0 : errno;
    }
    char *folder = xasprintf("%.*s.", (int)(file_base_name(path) - path), path);
    int failure = access(folder, W_OK | X_OK) == 0 ? 0 : errno;
    free(folder);
    return *path ? failure : ENOENT;
}

struct perf_writer *perf_writer_open(const char *path, struct error *error)
{
    int failure = strcmp(path, "-") == 0 ? ESPIPE : check_writable(path);
    if (failure == ESPIPE) {
        error_format(error, "cannot write a recording to %s: it must go to a file", path);
        return NULL;
    }
    if (failure) {
        describe_failure(path, failure, error);
        return NULL;
    }
    struct perf_writer *writer = xcalloc(1, sizeof *writer);
    writer->path = xstrdup(path);
    writer->descriptor = -1;
    return writer;
}

void perf_writer_discard(struct perf_writer *writer)
{
    if (!writer)
        return;
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    VECTOR_EACH (event, &writer->events) {
        free(event->name);
        vector_free(&event->ids);
    }
    for (size_t i = 0; i < PERF_FEATURE_LIMIT; i++)
        buffer_free(&writer->features[i]);
    vector_free(&writer->events);
    vector_free(&writer->auxtraces);
    map_free(&writer->event_numbers);
    string_table_free(&writer->listed_files);
    buffer_free(&writer->pending);
    free(writer->path);
    free(writer);
}

static int create_file(const char *path)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return open(path, O_WRONLY | O_CLOEXEC);
    if (exists && status.st_size > 0) {
        char *old = xasprintf("%s.old", path);
        int renamed = rename(path, old);
        free(old);
        if (renamed != 0)
            return -1;
    }
    unlink(path);
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool write_at(struct perf_writer *writer, const void *bytes, size_t size, uint64_t offset)
{
    if (!writer->failure && !file_write_all_at(writer->descriptor, bytes, size, offset))
        writer->failure = errno;
    return !writer->failure;
}

/* Writes all that comes before the data: the header, each event's ids, and the attributes. */
static void begin_file(struct perf_writer *writer)
{
    writer->descriptor = create_file(writer->path);
    if (writer->descriptor < 0) {
        writer->failure = errno;
        return;
    }
    struct perf_file_header *header = &writer->header;
    struct buffer front = {0}, attrs = {0};
    buffer_zeros(&front, sizeof *header);
    VECTOR_EACH (event, &writer->events) {
        buffer_append(&attrs, &event->attr, sizeof event->attr);
        buffer_u64(&attrs, front.size);
        buffer_u64(&attrs, event->ids.count * sizeof(uint64_t));
        VECTOR_EACH (id, &event->ids)
            buffer_u64(&front, id->id);
    }
    memcpy(header->magic, PERF_MAGIC, sizeof header->magic);
    header->size = sizeof *header;
    header->attr_size = sizeof(struct perf_event_attr) + sizeof(struct perf_section);
    header->attrs = (struct perf_section){front.size, attrs.size};
    header->data.offset = front.size + attrs.size;
    memcpy(front.bytes, header, sizeof *header);
    buffer_append(&front, attrs.bytes, attrs.size);
    write_at(writer, front.bytes, front.size, 0);
    buffer_free(&front);
    buffer_free(&attrs);
}

/* The length of the records that lie wholly in the first `size` pending bytes. */
static size_t whole_records(const struct perf_writer *writer, size_t size)
{
    struct cursor records = cursor_of(writer->pending.bytes, LESSER(size, writer->pending.size));
    for (size_t whole = 0;; whole = (size_t)(records.at - writer->pending.bytes)) {
        struct cursor fields = records;
        uint32_t type = cursor_u32(&fields);
        cursor_u16(&fields);
        uint64_t length = cursor_u16(&fields);
        if (type == PERF_USER_AUXTRACE)
            length += cursor_u64(&fields);
        if (fields.overrun || !length || !cursor_bytes(&records, length))
            return whole;
    }
}

/* After a failed write: ends the file at its last whole record. */
static void keep_whole_records(struct perf_writer *writer)
{
    struct perf_section *data = &writer->header.data;
    uint64_t end = data->offset + data->size;
    struct stat status;
    if (fstat(writer->descriptor, &status) != 0 || (uint64_t)status.st_size < end)
        return;
    data->size += whole_records(writer, (uint64_t)status.st_size - end);
    if (ftruncate(writer->descriptor, (off_t)(data->offset + data->size)) == 0)
        file_write_all_at(writer->descriptor, &writer->header, sizeof writer->header, 0);
}

void perf_writer_flush(struct perf_writer *writer)
{
    if (writer->descriptor < 0 && !writer->failure)
        begin_file(writer);
    struct perf_section *data = &writer->header.data;
    if (!writer->failure && writer->pending.size) {
        if (write_at(writer, writer->pending.bytes, writer->pending.size,
                     data->offset + data->size)) {
            data->size += writer->pending.size;
            write_at(writer, &writer->header, sizeof writer->header, 0);
        } else {
            keep_whole_records(writer);
        }
    }
    writer->pending.size = 0;
}

static void flush_if_full(struct perf_writer *writer)
{
    if (writer->pending.size >= FLUSH_SIZE)
        perf_writer_flush(writer);
}

bool perf_writer_has_failed(const struct perf_writer *writer)
{
    return writer->failure != 0;
}

uint64_t perf_writer_size(const struct perf_writer *writer)
{
    return writer->header.data.offset + writer->header.data.size + writer->pending.size;
}

void perf_writer_event(struct perf_writer *writer, const struct perf_event_attr *attr,
                       const char *name, const struct perf_event_id *ids, size_t count)
{
    if (writer->descriptor >= 0)
        BUG("an event was added to %s after a flush", writer->path);
    struct event event = {.attr = *attr, .name = xstrdup(name)};
    event.attr.size = sizeof event.attr;
    for (size_t i = 0; i < count; i++) {
        vector_push(&event.ids, ids[i]);
        map_set(&writer->event_numbers, ids[i].id, 0, writer->events.count + 1);
    }
    vector_push(&writer->events, event);
}

void perf_writer_raw(struct perf_writer *writer, const void *records, size_t size)
{
    buffer_append(&writer->pending, records, size);
    flush_if_full(writer);
}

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
    flush_if_full(writer);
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
    flush_if_full(writer);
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

struct buffer *perf_writer_feature(struct perf_writer *writer, enum perf_feature feature)
{
    writer->has_feature[feature] = true;
    return &writer->features[feature];
}

static size_t padded_name_size(const char *name)
{
    return (strlen(name) / NAME_ALIGNMENT + 1) * NAME_ALIGNMENT;
}

static void append_padded_name(struct buffer *out, const char *name)
{
    buffer_text(out, name);
    buffer_zeros(out, padded_name_size(name) - strlen(name));
}

void perf_feature_string(struct buffer *section, const char *text)
{
    buffer_u32(section, (uint32_t)padded_name_size(text));
    append_padded_name(section, text);
}

void perf_writer_build_id(struct perf_writer *writer, const char *path, const struct build_id *id,
                          bool is_kernel)
{
    size_t listed = writer->listed_files.texts.count;
    if (!id->size || strlen(path) >= PATH_MAX ||
        string_table_intern(&writer->listed_files, path) <= listed)
        return;
    struct {
        struct perf_event_header header;
        int32_t pid;
        uint8_t bytes[20];
        uint32_t size;
    } entry = {.pid = -1, .size = id->size};
    entry.header.misc =
        BUILD_ID_HAS_SIZE | (is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    entry.header.size = (uint16_t)(sizeof entry + padded_name_size(path));
    memcpy(entry.bytes, id->bytes, id->size);
    struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_BUILD_ID);
    buffer_append(section, &entry, sizeof entry);
    append_padded_name(section, path);
}

static void describe_events(struct perf_writer *writer)
{
    struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_EVENT_DESC);
    buffer_u32(section, (uint32_t)writer->events.count);
    buffer_u32(section, sizeof(struct perf_event_attr));
    VECTOR_EACH (event, &writer->events) {
        buffer_append(section, &event->attr, sizeof event->attr);
        buffer_u32(section, (uint32_t)event->ids.count);
        perf_feature_string(section, event->name);
        VECTOR_EACH (id, &event->ids)
            buffer_u64(section, id->id);
    }
}

static void index_auxtraces(struct perf_writer *writer)
{
    if (!writer->auxtraces.count)
        return;
    struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_AUXTRACE);
    buffer_u64(section, writer->auxtraces.count);
    VECTOR_EACH (record, &writer->auxtraces) {
        buffer_u64(section, writer->header.data.offset + record->offset);
        buffer_u64(section, record->size);
    }
}

/* The header names the features only once they are all in the file. */
static void write_features(struct perf_writer *writer)
{
    struct perf_file_header header = writer->header;
    uint64_t table_offset = header.data.offset + header.data.size, offset = table_offset;
    for (size_t i = 0; i < PERF_FEATURE_LIMIT; i++)
        offset += writer->has_feature[i] ? sizeof(struct perf_section) : 0;
    struct buffer table = {0};
    for (size_t i = 0; i < PERF_FEATURE_LIMIT; i++) {
        if (!writer->has_feature[i])
            continue;
        const struct buffer *section = &writer->features[i];
        header.features[i / 64] |= UINT64_C(1) << i % 64;
        buffer_u64(&table, offset);
        buffer_u64(&table, section->size);
        write_at(writer, section->bytes, section->size, offset);
        offset += section->size;
    }
    write_at(writer, table.bytes, table.size, table_offset);
    write_at(writer, &header, sizeof header, 0);
    buffer_free(&table);
}

bool perf_writer_finish(struct perf_writer *writer, struct error *error)
{
    perf_writer_flush(writer);
    describe_events(writer);
    index_auxtraces(writer);
    write_features(writer);
    if (writer->descriptor >= 0 && close(writer->descriptor) != 0 && !writer->failure)
        writer->failure = errno;
    writer->descriptor = -1;
    bool written = !writer->failure || describe_failure(writer->path, writer->failure, error);
    perf_writer_discard(writer);
    return written;
}
