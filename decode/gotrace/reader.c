#include "decode/gotrace/reader.h"

#include "base/heap.h"
#include "base/memory.h"
#include "base/text.h"
#include "decode/gotrace/order.h"
#include "decode/storage.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAGIC "go 1."

enum {
    OLDEST_VERSION = 22,
    NEWEST_VERSION = 26,
    FIRST_WITH_END_MARK = 26,
    /* Every event retries all the threads that are held back. Real ones are few, and not for long.
     */
    RETRIES_PER_EVENT = 256,
    FREE_RETRIES = 1 << 20,
};

/* A thread's events within a generation. */
struct feed {
    struct heap_node node;
    struct gotrace_thread *thread;
    struct gotrace_batch *batch, *end;
    struct gotrace_event next;
};

struct gotrace_reader {
    const char *name;
    const uint8_t *start;
    struct cursor file;
    unsigned version;
    bool is_mapped;
    struct gotrace_generation generation;
    struct gotrace_order order;
    VECTOR(struct feed) feeds;
    struct heap ready;
    VECTOR(struct feed *) held;
    uint64_t events, retries;
    size_t next_sample;
    struct gotrace_event implied[2]; /* the last comes first */
    size_t implied_count;
    size_t bytes_cut;
    bool has_failed;
    struct error failure;
};

bool gotrace_has_magic(struct cursor bytes)
{
    return bytes.left >= strlen(MAGIC) && memcmp(bytes.at, MAGIC, strlen(MAGIC)) == 0;
}

bool gotrace_refuse_foreign(const char *name, struct error *error)
{
    error_format(error, "%s is not a Go execution trace", name);
    return error_hint(error, "runtime/trace and 'go test -trace' write one");
}

static unsigned read_version(struct cursor *file)
{
    char header[GO_TRACE_HEADER_SIZE + 1] = "", *end;
    const uint8_t *bytes = cursor_bytes(file, GO_TRACE_HEADER_SIZE);
    if (bytes)
        memcpy(header, bytes, GO_TRACE_HEADER_SIZE);
    if (!text_starts_with(header, MAGIC))
        return 0;
    unsigned long version = strtoul(header + strlen(MAGIC), &end, 10);
    return strcmp(end, " trace") == 0 && version < 1000 ? (unsigned)version : 0;
}

static bool check_version(unsigned version, const char *name, struct error *error)
{
    if (version >= OLDEST_VERSION && version <= NEWEST_VERSION)
        return true;
    if (!version)
        return gotrace_refuse_foreign(name, error);
    error_format(error, "%s is a Go trace in format 1.%u; backtrail reads 1.%d to 1.%d", name,
                 version, OLDEST_VERSION, NEWEST_VERSION);
    if (version > NEWEST_VERSION)
        return error_hint(error, "use a newer backtrail, or build the program with Go 1.%d",
                          NEWEST_VERSION);
    return error_hint(error, "build the program with Go 1.%d or later, and trace it again",
                      OLDEST_VERSION);
}

struct gotrace_reader *gotrace_open(const struct recording *recording, struct error *error)
{
    struct cursor bytes = recording_bytes(recording);
    const uint8_t *start = bytes.at;
    unsigned version = read_version(&bytes);
    if (!check_version(version, recording->name, error))
        return NULL;
    struct gotrace_reader *reader = xmalloc(sizeof *reader);
    *reader =
        (struct gotrace_reader){.name = recording->name,
                                .start = start,
                                .file = bytes,
                                .version = version,
                                .is_mapped = recording->storage->stream.mapped.bytes == start};
    VECTOR_EACH (file, &recording->storage->mapped)
        reader->is_mapped |= file->bytes == start;
    return reader;
}

/* Pages of a mapped file count as memory in use until they are given back. */
static void release_pages(const struct gotrace_reader *reader)
{
    size_t done = (size_t)(reader->file.at - reader->start);
    if (reader->is_mapped)
        madvise((void *)reader->start, done - done % (size_t)getpagesize(), MADV_DONTNEED);
}

static bool fail(struct gotrace_reader *reader, const uint8_t *near, const char *cause)
{
    reader->has_failed = true;
    error_format(&reader->failure, "%s is damaged near byte %td: %s", reader->name,
                 near - reader->start, cause);
    return error_hint(&reader->failure, "copy it again, or trace the program again");
}

static void refill(struct gotrace_reader *reader, struct feed *feed)
{
    if (!feed->batch->events.left && ++feed->batch == feed->end) {
        if (feed->node.place)
            heap_remove(&reader->ready, &feed->node);
        return;
    }
    const uint8_t *at = feed->batch->events.at;
    if (!gotrace_event_read(&feed->batch->events, &feed->batch->ticks, &feed->next))
        fail(reader, at, "an event is unknown or unfinished");
    else if (!gotrace_generation_knows(&reader->generation, &feed->next))
        fail(reader, at, "an event names a string or a stack that is not there");
    feed->node.key = gotrace_generation_time(&reader->generation, feed->batch->ticks);
    heap_place(&reader->ready, &feed->node);
}

static void open_feeds(struct gotrace_reader *reader)
{
    reader->feeds.count = reader->next_sample = 0;
    VECTOR_EACH (batch, &reader->generation.batches) {
        if (!reader->feeds.count || vector_last(&reader->feeds)->thread->id != batch->thread)
            vector_push(&reader->feeds,
                        (struct feed){.node.tie = (uintptr_t)batch->events.at,
                                      .thread = gotrace_order_thread(&reader->order, batch->thread),
                                      .batch = batch});
        vector_last(&reader->feeds)->end = batch + 1;
    }
    VECTOR_EACH (feed, &reader->feeds)
        refill(reader, feed);
}

static bool next_generation(struct gotrace_reader *reader)
{
    struct gotrace_generation *generation = &reader->generation;
    uint64_t previous = generation->number;
    size_t left = reader->file.left;
    release_pages(reader);
    if (previous && !left)
        return false;
    enum generation_outcome outcome =
        gotrace_generation_read(generation, &reader->file, reader->version >= FIRST_WITH_END_MARK);
    if (outcome == GENERATION_DAMAGED)
        return fail(reader, reader->file.at, "a batch or a table is malformed");
    if (outcome == GENERATION_CUT && previous) {
        reader->bytes_cut = left;
        return false;
    }
    if (outcome == GENERATION_CUT) {
        reader->has_failed = true;
        error_format(&reader->failure, "%s ends before its first generation is whole",
                     reader->name);
        return error_hint(&reader->failure, "have the program call trace.Stop before it exits");
    }
    if (previous && generation->number != previous + 1)
        return fail(reader, generation->bytes.at, "a generation is missing");
    reader->order.generation++;
    open_feeds(reader);
    return !reader->has_failed;
}

static void imply_switch(struct gotrace_reader *reader, const struct gotrace_event *event)
{
    struct gotrace_event *start = &reader->implied[0], *stop = &reader->implied[1];
    *start = *stop = *event;
    stop->kind = event->kind == GO_EVENT_SWITCH ? GO_EVENT_BLOCK : GO_EVENT_DESTROY;
    stop->args[0] = stop->args[1] = 0;
    start->kind = GO_EVENT_START;
    start->goroutine = 0;
    reader->implied_count = 2;
}

/* Takes the earliest event whose turn has come. */
static bool take_event(struct gotrace_reader *reader, struct gotrace_event *event)
{
    struct feed *feed = NULL;
    enum order_verdict verdict = ORDER_TOO_EARLY;
    while (verdict == ORDER_TOO_EARLY && heap_first(&reader->ready)) {
        feed = (struct feed *)heap_first(&reader->ready);
        verdict = gotrace_order_take(&reader->order, feed->thread, &feed->next);
        if (verdict == ORDER_TOO_EARLY) {
            heap_remove(&reader->ready, &feed->node);
            vector_push(&reader->held, feed);
        }
    }
    if (verdict != ORDER_TAKEN)
        return fail(reader, feed ? feed->batch->events.at : reader->file.at,
                    "its events fit no possible history");
    reader->retries += reader->held.count;
    if (reader->retries > FREE_RETRIES + ++reader->events * RETRIES_PER_EVENT)
        return fail(reader, feed->batch->events.at,
                    "more than 256 threads, on average, wait for events that are dated later");
    while (reader->held.count)
        heap_place(&reader->ready, &reader->held.items[--reader->held.count]->node);
    *event = feed->next;
    event->time = feed->node.key;
    if (event->kind == GO_EVENT_SWITCH || event->kind == GO_EVENT_SWITCH_DESTROY)
        imply_switch(reader, event);
    refill(reader, feed);
    return true;
}

static bool find_event(struct gotrace_reader *reader, struct gotrace_event *event)
{
    const struct gotrace_generation *generation = &reader->generation;
    if (reader->implied_count) {
        *event = reader->implied[--reader->implied_count];
        return true;
    }
    while (!reader->ready.nodes.count && reader->next_sample == generation->samples.count)
        if (!next_generation(reader))
            return false;
    const struct heap_node *first = heap_first(&reader->ready);
    if (reader->next_sample == generation->samples.count ||
        (first && first->key <= generation->samples.items[reader->next_sample].time))
        return take_event(reader, event);
    *event = generation->samples.items[reader->next_sample++];
    return true;
}

bool gotrace_next(struct gotrace_reader *reader, struct gotrace_event *event)
{
    return !reader->has_failed && !reader->bytes_cut && find_event(reader, event);
}

const struct gotrace_generation *gotrace_generation(const struct gotrace_reader *reader)
{
    return &reader->generation;
}

unsigned gotrace_version(const struct gotrace_reader *reader)
{
    return reader->version;
}

bool gotrace_close(struct gotrace_reader *reader, struct warnings *warnings, struct error *error)
{
    bool succeeded =
        !reader->has_failed || reader->generation.bytes.at > reader->start + GO_TRACE_HEADER_SIZE;
    if (!succeeded)
        *error = reader->failure;
    else if (reader->has_failed)
        warnings_add(warnings,
                     "the generations before that one are read; copy it again for the rest", "%s",
                     reader->failure.message);
    if (reader->bytes_cut)
        warnings_add(warnings, "have the program call trace.Stop before it exits",
                     "%s is cut short: read %" PRIu64 " whole generation%s, left out the last %s",
                     reader->name, reader->order.generation,
                     reader->order.generation == 1 ? "" : "s", text_size(reader->bytes_cut).text);
    gotrace_generation_free(&reader->generation);
    gotrace_order_free(&reader->order);
    vector_free(&reader->feeds);
    vector_free(&reader->ready.nodes);
    vector_free(&reader->held);
    free(reader);
    return succeeded;
}

void gotrace_find_wall_clock(struct recording *recording)
{
    /* Whoever reads the events reports any damage. */
    struct error error;
    struct warnings warnings = {0};
    struct gotrace_reader *reader = gotrace_open(recording, &error);
    if (!reader)
        return;
    struct gotrace_event event;
    if (gotrace_next(reader, &event)) {
        const struct gotrace_generation *first = gotrace_generation(reader);
        recording->has_wall_clock = first->date != 0;
        recording->wall_clock_offset =
            (int64_t)(first->date - gotrace_generation_time(first, first->date_ticks));
    }
    gotrace_close(reader, &warnings, &error);
    warnings_free(&warnings);
}
