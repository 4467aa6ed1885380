/* How a log of any length can be amended, and still take little memory:
 *
 * 1. The newest events are in a ring of a few chunks, where an amendment is a plain store.
 * 2. When a chunk leaves the ring, most of it is calls that have ended, which will never change. A
 *    worker packs those into pages.
 * 3. The rest are held back: states, which are few, and frames that are still open. A list of their
 *    places in the chunk leads from a position to the held event.
 * 4. Sealing packs the held events, and those that were inserted into slots. A reader merges all
 * the pages by their keys. */
#include "reconstruct/store/timeline_log.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "reconstruct/store/held_events.h"

enum {
    RING_CHUNKS = 2,
    MAX_PAGE_MEMORY = 64 << 20,
    RESERVED = 1, /* the `detail` of a NOTHING that may be replaced */
};

/* Marks the position of an inserted event, whose other bits are its index among those. */
#define INSERTED (UINT64_C(1) << 63)

enum chunk_order {
    BY_POSITION, /* `keys` is not filled */
    BY_KEYS,
    UNSORTED,
};

struct packing_job {
    struct event_chunk *chunk;
    enum chunk_order order;
    uint64_t first_key;
    size_t count;
    struct packed_pages packed;
};

struct log_writer {
    struct timeline *timeline; /* NULL for a log apart */
    struct event_chunk *ring[RING_CHUNKS];
    uint64_t evicted; /* positions below this have left the ring */
    struct held_events held, inserted;
    VECTOR(uint16_t) held_places; /* by held event: its place in its chunk */
    VECTOR(uint64_t) first_held;  /* by evicted chunk */
    struct work_queue *packing;
    struct event_chunk *spare;
    bool has_failed;
    struct error failure;
};

struct keyed_event {
    uint64_t key;
    struct timeline_event event;
};

static int compare_keys(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void sort_chunk(struct event_chunk *chunk, size_t count)
{
    struct keyed_event *sorted = xcalloc(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = (struct keyed_event){chunk->keys[i], chunk->events[i]};
    qsort(sorted, count, sizeof *sorted, compare_keys);
    for (size_t i = 0; i < count; i++) {
        chunk->keys[i] = sorted[i].key;
        chunk->events[i] = sorted[i].event;
    }
    free(sorted);
}

static void pack(void *context, unsigned worker, void *item)
{
    (void)context, (void)worker;
    struct packing_job *job = item;
    if (job->order == UNSORTED)
        sort_chunk(job->chunk, job->count);
    log_pages_pack(&job->packed, job->chunk->events,
                   job->order == BY_POSITION ? NULL : job->chunk->keys, job->first_key, job->count);
}

struct timeline_log *timeline_log_new_apart(struct workers *workers)
{
    struct timeline_log *log = xcalloc(1, sizeof *log);
    log->spool.memory_limit = MAX_PAGE_MEMORY;
    log->writer = xcalloc(1, sizeof *log->writer);
    log->writer->packing = work_queue_new(
        workers, (struct work){pack, NULL, NULL, workers_count(workers) > 1 ? 2 : 1});
    timeline_log_slot(log); /* takes position 0 */
    return log;
}

struct timeline_log *timeline_log_new(struct timeline *timeline)
{
    struct timeline_log *log = timeline_log_new_apart(timeline->workers);
    log->writer->timeline = timeline;
    vector_push(&timeline->logs, log);
    return log;
}

/* Keeps the pages of the oldest job. Returns false if there is none. */
static bool collect_pages(struct timeline_log *log)
{
    struct log_writer *writer = log->writer;
    struct packing_job *job = work_queue_take(writer->packing);
    if (!job)
        return false;
    VECTOR_EACH (page, &job->packed.pages) {
        page->offset += log->spool.size;
        vector_push(&log->pages, *page);
    }
    writer->has_failed =
        writer->has_failed || !spool_append(&log->spool, job->packed.bytes.bytes,
                                            job->packed.bytes.size, &writer->failure);
    free(writer->spare);
    writer->spare = job->chunk;
    vector_free(&job->packed.pages);
    buffer_free(&job->packed.bytes);
    free(job);
    return true;
}

static void free_writer(struct timeline_log *log)
{
    struct log_writer *writer = log->writer;
    while (collect_pages(log))
        continue;
    work_queue_free(writer->packing);
    for (size_t i = 0; i < RING_CHUNKS; i++)
        free(writer->ring[i]);
    held_events_free(&writer->held);
    held_events_free(&writer->inserted);
    vector_free(&writer->held_places);
    vector_free(&writer->first_held);
    free(writer->spare);
    free(writer);
    log->writer = NULL;
}

void timeline_log_free(struct timeline_log *log)
{
    if (!log)
        return;
    if (log->writer)
        free_writer(log);
    vector_free(&log->pages);
    spool_free(&log->spool);
    free(log);
}

static void start_packing(struct timeline_log *log, struct packing_job job)
{
    if (work_queue_is_full(log->writer->packing))
        collect_pages(log);
    struct packing_job *copy = xmalloc(sizeof *copy);
    *copy = job;
    work_queue_add(log->writer->packing, copy);
}

static bool may_change(const struct timeline_event *event)
{
    if (event->kind == TIMELINE_NOTHING)
        return event->detail == RESERVED;
    return event->flags & TIMELINE_OPEN ||
           (event->kind > TIMELINE_LEAVE && event->kind < TIMELINE_FOLDED);
}

static void evict_chunk(struct timeline_log *log)
{
    struct log_writer *writer = log->writer;
    struct event_chunk **chunk = &writer->ring[writer->evicted / EVENT_CHUNK_SIZE % RING_CHUNKS];
    size_t count = LESSER(log->count - writer->evicted, EVENT_CHUNK_SIZE);
    vector_push(&writer->first_held, writer->held.count);
    for (size_t i = 0; i < count; i++) {
        struct timeline_event *event = &(*chunk)->events[i];
        if (!may_change(event))
            continue;
        held_events_add(&writer->held, event, (writer->evicted + i) << LOG_KEY_SHIFT);
        vector_push(&writer->held_places, (uint16_t)i);
        event->kind = TIMELINE_NOTHING;
    }
    start_packing(log, (struct packing_job){*chunk, BY_POSITION, writer->evicted << LOG_KEY_SHIFT,
                                            .count = count});
    *chunk = NULL;
    writer->evicted += count;
}

void timeline_log_turn_chunk(struct timeline_log *log)
{
    struct log_writer *writer = log->writer;
    struct event_chunk **chunk = &writer->ring[log->count / EVENT_CHUNK_SIZE % RING_CHUNKS];
    if (*chunk)
        evict_chunk(log);
    *chunk = writer->spare ? writer->spare : xmalloc(sizeof **chunk);
    writer->spare = NULL;
    log->next = (*chunk)->events;
    log->chunk_end = log->next + EVENT_CHUNK_SIZE;
}

uint64_t timeline_log_append(struct timeline_log *log, const struct timeline_event *event)
{
    uint64_t position;
    *timeline_log_claim(log, &position) = *event;
    return position;
}

uint64_t timeline_log_reserve(struct timeline_log *log)
{
    return timeline_log_append(
        log, &(struct timeline_event){.kind = TIMELINE_NOTHING, .detail = RESERVED});
}

struct timeline_slot timeline_log_slot(struct timeline_log *log)
{
    return (struct timeline_slot){
        timeline_log_append(log, &(struct timeline_event){.kind = TIMELINE_NOTHING}), 0};
}

uint64_t timeline_log_insert(struct timeline_log *log, struct timeline_slot *slot,
                             const struct timeline_event *event)
{
    const uint32_t last = (1 << LOG_KEY_SHIFT) - 1;
    uint64_t key = slot->position << LOG_KEY_SHIFT | (last - slot->count);
    slot->count += slot->count < last;
    return INSERTED | held_events_add(&log->writer->inserted, event, key);
}

/* NULL if it is not there. */
static inline struct timeline_event *in_ring(const struct log_writer *writer, uint64_t position)
{
    return position < writer->evicted || position & INSERTED
               ? NULL
               : &writer->ring[position / EVENT_CHUNK_SIZE % RING_CHUNKS]
                      ->events[position % EVENT_CHUNK_SIZE];
}

static uint64_t held_index(const struct log_writer *writer, uint64_t position)
{
    size_t chunk = position / EVENT_CHUNK_SIZE;
    uint64_t low = writer->first_held.items[chunk];
    uint64_t high = chunk + 1 < writer->first_held.count ? writer->first_held.items[chunk + 1]
                                                         : writer->held.count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        uint16_t place = writer->held_places.items[middle];
        if (place == position % EVENT_CHUNK_SIZE)
            return middle;
        if (place < position % EVENT_CHUNK_SIZE)
            low = middle + 1;
        else
            high = middle;
    }
    BUG("an event was amended after it was packed");
}

static inline void amend(struct timeline_log *log, uint64_t position, size_t offset,
                         const void *bytes, size_t size)
{
    struct log_writer *writer = log->writer;
    struct timeline_event *event = in_ring(writer, position);
    if (event)
        memcpy((uint8_t *)event + offset, bytes, size);
    else if (position & INSERTED)
        held_events_amend(&writer->inserted, position & ~INSERTED, offset, bytes, size);
    else
        held_events_amend(&writer->held, held_index(writer, position), offset, bytes, size);
}

void timeline_log_replace(struct timeline_log *log, uint64_t position,
                          const struct timeline_event *event)
{
    amend(log, position, 0, event, sizeof *event);
}

void timeline_log_set_duration(struct timeline_log *log, uint64_t position, uint64_t duration)
{
    struct timeline_event *event = in_ring(log->writer, position);
    if (event)
        event->flags &= (uint8_t)~TIMELINE_OPEN;
    amend(log, position, offsetof(struct timeline_event, duration), &duration, sizeof duration);
}

void timeline_log_set_instruction_count(struct timeline_log *log, uint64_t position, uint64_t count)
{
    amend(log, position, offsetof(struct timeline_event, instruction_count), &count, sizeof count);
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

static void note_lifetimes(struct timeline *timeline, const struct timeline_event *events,
                           size_t count)
{
    for (const struct timeline_event *event = events; timeline && event < events + count; event++)
        if (event->kind == TIMELINE_GO_CREATE)
            timeline->tracks.items[event->track].created = event->time + 1;
        else if (event->kind == TIMELINE_GO_EXIT)
            timeline->tracks.items[event->track].exited = event->time + 1;
}

static bool pack_held(struct timeline_log *log, struct held_events *held, enum chunk_order order,
                      struct error *error)
{
    for (size_t i = 0; i < held->chunks.count; i++) {
        struct event_chunk *chunk = held_events_take_chunk(held, i);
        size_t count = LESSER(held->count - i * EVENT_CHUNK_SIZE, EVENT_CHUNK_SIZE);
        if (!spill_file_check(&held->file, error)) {
            free(chunk);
            return false;
        }
        note_lifetimes(log->writer->timeline, chunk->events, count);
        start_packing(log, (struct packing_job){chunk, order, .count = count});
    }
    return true;
}

bool timeline_log_seal(struct timeline_log *log, struct error *error)
{
    struct log_writer *writer = log->writer;
    while (writer->evicted < log->count)
        evict_chunk(log);
    bool is_whole = pack_held(log, &writer->held, BY_KEYS, error) &&
                    pack_held(log, &writer->inserted, UNSORTED, error);
    while (collect_pages(log))
        continue;
    if (is_whole && writer->has_failed) {
        *error = writer->failure;
        is_whole = false;
    }
    free_writer(log);
    _Static_assert(!offsetof(struct log_page, first_key), "pages are sorted as keys are");
    vector_sort(&log->pages, compare_keys);
    is_whole = is_whole &&
               spool_append(&log->spool, (uint8_t[LOG_PAGE_PADDING]){0}, LOG_PAGE_PADDING, error) &&
               spool_finish(&log->spool, &log->bytes, error);
    if (!is_whole)
        log->pages.count = 0;
    return is_whole;
}
