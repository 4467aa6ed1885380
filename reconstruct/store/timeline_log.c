#include "reconstruct/store/timeline_log.h"

#include "base/memory.h"
#include "reconstruct/store/spill_file.h"

/* The newest events stay in a ring, which is made a segment at a time. */
enum {
    PAGE_EVENTS = 4096,
    SEGMENT_EVENTS = PAGE_EVENTS * 32,
    RING_SEGMENTS = 12,
    /* For the logs that are added to a timeline, which have no frames. */
    SMALL_RING_SEGMENTS = 2,
};

/* Records with TIMELINE_PRIVATE. `value` is the position of the next link in the slot. */
enum private_kind {
    RECORD_SLOT,
    RECORD_LINK, /* the record after it is the inserted event */
};

struct timeline_log {
    struct timeline_event *segments[RING_SEGMENTS];
    size_t segment_count;
    struct timeline_event *next, *page_end; /* where `count` falls; equal when it must be found */
    uint64_t count, spilled;                /* records below `spilled` are in the file only */
    struct spill_file file;
};

struct timeline_log *timeline_log_new(struct timeline *timeline)
{
    struct timeline_log *log = xcalloc(1, sizeof *log);
    log->segment_count = timeline->logs.count ? SMALL_RING_SEGMENTS : RING_SEGMENTS;
    timeline_log_reserve(log); /* takes position 0 */
    vector_push(&timeline->logs, log);
    return log;
}

void timeline_log_free(struct timeline_log *log)
{
    spill_file_close(&log->file);
    for (size_t i = 0; i < RING_SEGMENTS; i++)
        free(log->segments[i]);
    free(log);
}

static struct timeline_event *in_ring(const struct timeline_log *log, uint64_t position)
{
    return &log->segments[(uint32_t)(position / SEGMENT_EVENTS) % log->segment_count]
                         [position % SEGMENT_EVENTS];
}

static void turn_page(struct timeline_log *log)
{
    if (log->count - log->spilled == log->segment_count * SEGMENT_EVENTS) {
        spill_file_write(&log->file, in_ring(log, log->spilled), PAGE_EVENTS * sizeof *log->next,
                         log->spilled * sizeof *log->next);
        log->spilled += PAGE_EVENTS;
    }
    struct timeline_event **segment =
        &log->segments[log->count / SEGMENT_EVENTS % log->segment_count];
    if (!*segment)
        *segment = xmalloc(SEGMENT_EVENTS * sizeof **segment);
    log->next = in_ring(log, log->count);
    log->page_end = log->next + (PAGE_EVENTS - log->count % PAGE_EVENTS);
}

struct timeline_event *timeline_log_claim(struct timeline_log *log, uint64_t *position)
{
    if (log->next == log->page_end)
        turn_page(log);
    *position = log->count++;
    return log->next++;
}

uint64_t timeline_log_append(struct timeline_log *log, const struct timeline_event *event)
{
    uint64_t position;
    *timeline_log_claim(log, &position) = *event;
    return position;
}

bool timeline_log_retract(struct timeline_log *log, uint64_t position)
{
    if (position + 1 != log->count || position < log->spilled)
        return false;
    log->count--;
    log->next = in_ring(log, position);
    log->page_end = log->next + (PAGE_EVENTS - position % PAGE_EVENTS);
    return true;
}

static inline void amend(struct timeline_log *log, uint64_t position, size_t field,
                         const void *bytes, size_t size)
{
    if (position >= log->spilled)
        memcpy((uint8_t *)in_ring(log, position) + field, bytes, size);
    else
        spill_file_write(&log->file, bytes, size, position * sizeof *log->next + field);
}

void timeline_log_replace(struct timeline_log *log, uint64_t position,
                          const struct timeline_event *event)
{
    amend(log, position, 0, event, sizeof *event);
}

void timeline_log_set_duration(struct timeline_log *log, uint64_t position, uint64_t duration)
{
    amend(log, position, offsetof(struct timeline_event, duration), &duration, sizeof duration);
}

void timeline_log_set_certainty(struct timeline_log *log, uint64_t position,
                                enum certainty certainty)
{
    uint8_t byte = certainty;
    amend(log, position, offsetof(struct timeline_event, certainty), &byte, sizeof byte);
}

void timeline_log_set_stack(struct timeline_log *log, uint64_t position, uint32_t stack)
{
    amend(log, position, offsetof(struct timeline_event, stack), &stack, sizeof stack);
}

struct timeline_slot timeline_log_reserve(struct timeline_log *log)
{
    struct timeline_event record = {.kind = RECORD_SLOT, .flags = TIMELINE_PRIVATE};
    return (struct timeline_slot){.position = timeline_log_append(log, &record)};
}

uint64_t timeline_log_insert(struct timeline_log *log, struct timeline_slot *slot,
                             const struct timeline_event *event)
{
    struct timeline_event link = {
        .kind = RECORD_LINK, .flags = TIMELINE_PRIVATE, .value = slot->first};
    slot->first = timeline_log_append(log, &link);
    amend(log, slot->position, offsetof(struct timeline_event, value), &slot->first,
          sizeof slot->first);
    return timeline_log_append(log, event);
}

bool timeline_log_check(const struct timeline_log *log, struct error *error)
{
    return spill_file_check(&log->file, error);
}

struct timeline_reader {
    const struct timeline_log *log;
    struct spill_file file; /* a copy of the log's, for failures of its own */
    uint64_t position;
    uint64_t link; /* the next inserted event to give, or 0 */
    const struct timeline_event *page;
    uint64_t page_start, page_end;
    struct timeline_event inserted, from_file[PAGE_EVENTS];
};

struct timeline_reader *timeline_reader_new(const struct timeline_log *log)
{
    struct timeline_reader *reader = xcalloc(1, sizeof *reader);
    reader->log = log;
    reader->file = log->file;
    return reader;
}

static void read_file(struct timeline_reader *reader, struct timeline_event *events, size_t count,
                      uint64_t position)
{
    spill_file_read(&reader->file, events, count * sizeof *events, position * sizeof *events);
}

static struct timeline_event record_at(struct timeline_reader *reader, uint64_t position)
{
    if (position >= reader->log->spilled)
        return *in_ring(reader->log, position);
    if (position >= reader->page_start && position < reader->page_end)
        return reader->page[position - reader->page_start];
    struct timeline_event record = {0};
    read_file(reader, &record, 1, position);
    return record;
}

static void load_page(struct timeline_reader *reader)
{
    const struct timeline_log *log = reader->log;
    reader->page_start = reader->position - reader->position % PAGE_EVENTS;
    reader->page_end = LESSER(reader->page_start + PAGE_EVENTS, log->count);
    reader->page = in_ring(log, reader->page_start);
    if (reader->page_start < log->spilled) {
        read_file(reader, reader->from_file, PAGE_EVENTS, reader->page_start);
        reader->page = reader->from_file;
    }
}

size_t timeline_reader_next(struct timeline_reader *reader, const struct timeline_event **events)
{
    while (!reader->file.failed) {
        if (reader->link) {
            reader->inserted = record_at(reader, reader->link + 1);
            reader->link = record_at(reader, reader->link).value;
            *events = &reader->inserted;
            return !reader->file.failed;
        }
        if (reader->position >= reader->log->count)
            break;
        if (reader->position >= reader->page_end) {
            load_page(reader);
            continue;
        }
        const struct timeline_event *first = &reader->page[reader->position - reader->page_start];
        size_t count = 0, limit = reader->page_end - reader->position;
        while (count < limit && !(first[count].flags & TIMELINE_PRIVATE))
            count++;
        if (count) {
            reader->position += count;
            *events = first;
            return count;
        }
        reader->link = first->kind == RECORD_SLOT ? first->value : 0;
        reader->position += first->kind == RECORD_SLOT ? 1 : 2;
    }
    return 0;
}

bool timeline_reader_close(struct timeline_reader *reader, struct error *error)
{
    bool succeeded = spill_file_check(&reader->file, error);
    free(reader);
    return succeeded;
}

bool timeline_log_play(const struct timeline_log *log, struct timeline_sink *sink,
                       struct error *error)
{
    struct timeline_reader *reader = timeline_reader_new(log);
    const struct timeline_event *events;
    for (size_t count; (count = timeline_reader_next(reader, &events));)
        sink->events(sink, events, count);
    return timeline_reader_close(reader, error);
}
