#include "base/fatal.h"
#include "base/files/file.h"
#include "base/files/output.h"
#include "base/memory.h"
#include "capture/perfdata/output_claim.h"
#include "capture/perfdata/writer_private.h"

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
    LAST_CAVEAT_SIZE = 160, /* is kept free, to say why the recording ends early */
};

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
        error_add_hint(error, "record to a file; 'backtrail pack -o -' then sends it down a pipe");
        return NULL;
    }
    if (failure) {
        output_explain_failure(path, failure, error);
        return NULL;
    }
    struct stat status;
    bool is_device = stat(path, &status) == 0 && S_ISCHR(status.st_mode);
    int claim = -1;
    if (!is_device && !output_claim(path, &claim, error))
        return NULL;
    struct perf_writer *writer = xcalloc(1, sizeof *writer);
    writer->path = xstrdup(path);
    writer->descriptor = -1;
    writer->claim = claim;
    memcpy(writer->status.magic, PERF_STATUS_MAGIC, sizeof writer->status.magic);
    writer->status.version = PERF_STATUS_VERSION;
    return writer;
}

int perf_writer_extend_claim(const struct perf_writer *writer)
{
    return writer->claim < 0 ? -1 : fcntl(writer->claim, F_DUPFD_CLOEXEC, 0);
}

void perf_writer_discard(struct perf_writer *writer)
{
    if (!writer)
        return;
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    if (writer->claim >= 0)
        close(writer->claim);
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
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool write_at(struct perf_writer *writer, const void *bytes, size_t size, uint64_t offset)
{
    if (!writer->failure && !file_write_all_at(writer->descriptor, bytes, size, offset))
        writer->failure = errno;
    return !writer->failure;
}

/* It needs no new space, so it is tried after a failure too. */
static void write_status(struct perf_writer *writer)
{
    if (writer->descriptor >= 0 &&
        !file_write_all_at(writer->descriptor, &writer->status, sizeof writer->status,
                           sizeof writer->header) &&
        !writer->failure)
        writer->failure = errno;
}

static void add_caveat(struct perf_writer *writer, const char *text, bool is_last)
{
    size_t limit = sizeof writer->status.caveats - (is_last ? 1 : LAST_CAVEAT_SIZE);
    size_t size = strlen(text) + 1;
    if (writer->caveats_size + size <= limit) {
        memcpy(writer->status.caveats + writer->caveats_size, text, size);
        writer->caveats_size += size;
    }
    write_status(writer);
}

void perf_writer_caveat(struct perf_writer *writer, const char *text)
{
    add_caveat(writer, text, false);
}

void perf_writer_ended_early(struct perf_writer *writer, const char *cause)
{
    char text[LAST_CAVEAT_SIZE - 1];
    snprintf(text, sizeof text, "the recording ends early: %s", cause);
    writer->status.state = PERF_STATE_ENDED_EARLY;
    add_caveat(writer, text, true);
}

/* Writes all that comes before the data: the header, the status, and each event's ids and
 * attribute. */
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
    buffer_append(&front, &writer->status, sizeof writer->status);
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

void perf_writer_flush_if_full(struct perf_writer *writer)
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
    perf_writer_flush_if_full(writer);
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
    section->size = 0;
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
    if (!writer->auxtraces.count && !writer->has_feature[PERF_FEATURE_AUXTRACE])
        return;
    struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_AUXTRACE);
    section->size = 0;
    buffer_u64(section, writer->auxtraces.count);
    VECTOR_EACH (record, &writer->auxtraces) {
        buffer_u64(section, writer->header.data.offset + record->offset);
        buffer_u64(section, record->size);
    }
}

static uint64_t data_end(const struct perf_writer *writer)
{
    return writer->header.data.offset + writer->header.data.size;
}

/* The table of the feature sections, and then each of them, to go at the end of the data. */
static struct buffer lay_out_features(struct perf_writer *writer, struct perf_file_header *header)
{
    describe_events(writer);
    index_auxtraces(writer);
    *header = writer->header;
    struct buffer out = {0};
    size_t count = 0;
    for (size_t i = 0; i < PERF_FEATURE_LIMIT; i++)
        count += writer->has_feature[i];
    buffer_zeros(&out, count * sizeof(struct perf_section));
    for (size_t i = 0, place = 0; i < PERF_FEATURE_LIMIT; i++) {
        if (!writer->has_feature[i])
            continue;
        struct perf_section section = {data_end(writer) + out.size, writer->features[i].size};
        memcpy(out.bytes + place++ * sizeof section, &section, sizeof section);
        buffer_append(&out, writer->features[i].bytes, section.size);
        header->features[i / 64] |= UINT64_C(1) << i % 64;
    }
    return out;
}

/* The header names the features only once they are all in the file. */
static bool write_features(struct perf_writer *writer)
{
    struct perf_file_header header;
    struct buffer features = lay_out_features(writer, &header);
    writer->features_are_written =
        write_at(writer, features.bytes, features.size, data_end(writer)) &&
        write_at(writer, &header, sizeof header, 0);
    buffer_free(&features);
    return writer->features_are_written;
}

/* The length of the records that lie wholly in the first `size` bytes of `data`. */
static uint64_t whole_records(struct cursor data, uint64_t size)
{
    struct cursor records = cursor_take(&data, LESSER(size, data.left));
    for (uint64_t whole = 0, length;; whole += length) {
        struct cursor fields = records;
        uint32_t type = cursor_u32(&fields);
        cursor_u16(&fields);
        length = cursor_u16(&fields);
        if (type == PERF_USER_AUXTRACE)
            length += cursor_u64(&fields);
        if (fields.overrun || !length || !cursor_bytes(&records, length))
            return whole;
    }
}

/* Ends the data at a whole record, early enough to leave `needed` bytes of the space that the file
 * has already. Returns false if it cannot leave them. */
static bool make_room(struct perf_writer *writer, size_t needed)
{
    struct mapped_file file;
    struct error ignored;
    if (!file_map_descriptor(&file, writer->descriptor, writer->path, &ignored))
        return false;
    struct perf_section *data = &writer->header.data;
    struct cursor room = cursor_from(cursor_of(file.bytes, file.size), data->offset);
    /* Part of the pending records may have reached the disk. Beyond them lie only old features. */
    uint64_t most = data->size + writer->pending.size;
    uint64_t size = room.left > needed ? whole_records(room, LESSER(most, room.left - needed)) : 0;
    data->size = size ? size : whole_records(room, most);
    file_unmap(&file);
    return size != 0;
}

/* After a failed write, the last records make way for the features. Without those, perf reads no
 * tracepoint or compressed record. */
static void salvage(struct perf_writer *writer)
{
    struct stat status;
    if (fstat(writer->descriptor, &status) != 0 || (uint64_t)status.st_size < data_end(writer))
        return;
    struct perf_file_header header;
    struct buffer features = lay_out_features(writer, &header);
    bool has_room = make_room(writer, features.size);
    buffer_free(&features);
    while (writer->auxtraces.count &&
           vector_last(&writer->auxtraces)->offset >= writer->header.data.size)
        writer->auxtraces.count--;
    int failure = writer->failure;
    writer->failure = 0;
    if (write_at(writer, &writer->header, sizeof writer->header, 0) &&
        !(has_room && write_features(writer)) &&
        ftruncate(writer->descriptor, (off_t)data_end(writer)) != 0)
        failure = errno;
    writer->failure = failure;
    char cause[LAST_CAVEAT_SIZE];
    snprintf(cause, sizeof cause, "its file could not be written (%s)", strerror(failure));
    perf_writer_ended_early(writer, cause);
}

static bool write_pending(struct perf_writer *writer)
{
    struct perf_file_header *header = &writer->header;
    /* The records are about to take the place of the features. */
    if (writer->features_are_written && !write_at(writer, header, sizeof *header, 0))
        return false;
    writer->features_are_written = false;
    if (!write_at(writer, writer->pending.bytes, writer->pending.size, data_end(writer)))
        return false;
    header->data.size += writer->pending.size;
    writer->pending.size = 0;
    return write_at(writer, header, sizeof *header, 0);
}

void perf_writer_flush(struct perf_writer *writer)
{
    if (writer->descriptor < 0 && !writer->failure)
        begin_file(writer);
    if (!writer->failure && writer->pending.size && !write_pending(writer))
        salvage(writer);
    writer->pending.size = 0;
}

void perf_writer_checkpoint(struct perf_writer *writer)
{
    perf_writer_flush(writer);
    if (!writer->failure && !writer->features_are_written && !write_features(writer))
        salvage(writer);
}

bool perf_writer_finish(struct perf_writer *writer, struct error *error)
{
    perf_writer_flush(writer);
    if (!writer->failure && !write_features(writer))
        salvage(writer);
    if (!writer->failure && writer->status.state == PERF_STATE_UNFINISHED) {
        writer->status.state = PERF_STATE_FINISHED;
        write_status(writer);
    }
    if (writer->descriptor >= 0 && close(writer->descriptor) != 0 && !writer->failure)
        writer->failure = errno;
    writer->descriptor = -1;
    bool written = !writer->failure || output_explain_failure(writer->path, writer->failure, error);
    perf_writer_discard(writer);
    return written;
}
