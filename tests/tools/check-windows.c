/* usage: check-windows SEED COUNT RECORDING [ETM_REGISTERS FIRMWARE]
 * Asks for seeded windows of a recording. Each must be the whole timeline cut to that window, and
 * the totals of windows that tile the recording must add up to the store's. Prints how many events
 * it compared. */
#include "base/memory.h"
#include "query/totals/view_totals.h"
#include "tests/support/stores.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    TILES = 5
};

struct events {
    struct timeline_sink sink;
    VECTOR(struct timeline_event) list;
};

static void keep_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        vector_push(&((struct events *)sink)->list, events[i]);
}

/* An end says nothing that its beginning does not. */
static bool is_compared(const struct timeline_event *event)
{
    return event->kind != TIMELINE_LEAVE && event->kind != TIMELINE_RANGE_END;
}

/* A state that began earlier loses its cause, so only what it is for the goroutine is compared. */
static uint64_t hash_of(const struct timeline_event *event)
{
    bool is_state = is_goroutine_state(event);
    const uint64_t fields[] = {event->time, event->duration, event->track,
                               is_state ? 100 + activity_after(event) : event->kind,
                               is_state ? 0 : event->name};
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        hash = ((hash ^ fields[i]) * 0x9e3779b97f4a7c15u) ^ hash >> 29;
    return hash;
}

static uint64_t digest_of_clipped(const struct events *whole, uint64_t from, uint64_t until)
{
    uint64_t digest = 0;
    VECTOR_EACH (event, &whole->list) {
        uint64_t end = event->time + event->duration;
        if (!is_compared(event) || event->time > until || (event->time < from && end <= from) ||
            (event->time < from && event->kind == TIMELINE_GO_EXIT))
            continue;
        struct timeline_event clipped = *event;
        clipped.time = GREATER(event->time, from);
        clipped.duration = LESSER(end, until) - clipped.time;
        digest += hash_of(&clipped);
    }
    return digest;
}

/* Returns how many events the window has, or exits. */
static size_t check_window(const struct store *store, const struct events *whole, uint64_t from,
                           uint64_t until)
{
    struct events window = {.sink = {keep_events}};
    play_view(store, &(struct view){.from = from, .until = until}, &window.sink);
    uint64_t digest = 0, open = 0;
    VECTOR_EACH (event, &window.list) {
        digest += is_compared(event) ? hash_of(event) : 0;
        open += event->kind == TIMELINE_ENTER || event->kind == TIMELINE_RANGE_BEGIN;
        open -= !is_compared(event);
    }
    size_t count = window.list.count;
    vector_free(&window.list);
    if (open || digest != digest_of_clipped(whole, from, until)) {
        fprintf(stderr, "the window %" PRIu64 ",%" PRIu64 " %s\n", from - store->timeline->start,
                until - store->timeline->start,
                open ? "does not nest" : "is not the clipped whole");
        exit(1);
    }
    return count;
}

struct sums {
    uint64_t instructions, calls, returns, exceptions, function_calls, self, total;
};

/* Events count where both ends of a window are its own. Time counts up to the next window. */
static void add_tile(struct sums *sums, const struct store *store, uint64_t from, uint64_t next)
{
    for (int is_time = 0; is_time <= 1; is_time++) {
        struct query query;
        struct totals scratch = {0};
        open_view(&query, store,
                  &(struct view){.from = from, .until = next - !is_time, .calls = VIEW_NO_CALLS});
        const struct totals *totals = view_totals(&query, &scratch);
        VECTOR_EACH (function, &totals->functions) {
            sums->function_calls += is_time ? 0 : function->calls;
            sums->self += is_time ? function->self : 0;
            sums->total += is_time ? function->total : 0;
        }
        if (!is_time) {
            sums->instructions += totals->instructions;
            sums->calls += totals->calls;
            sums->returns += totals->returns;
            sums->exceptions += totals->exceptions;
        }
        totals_free(&scratch);
        query_close(&query);
    }
}

static void check_tiles(const struct store *store)
{
    const struct timeline *timeline = store->timeline;
    const struct totals *totals = &store->totals;
    struct sums got = {0}, wanted = {totals->instructions,
                                     totals->calls,
                                     totals->returns,
                                     totals->exceptions,
                                     0,
                                     0,
                                     0};
    VECTOR_EACH (function, &totals->functions) {
        wanted.function_calls += function->calls;
        wanted.self += function->self;
        wanted.total += function->total;
    }
    /* On a clock that counts, spans are laid end to end, so Go's model must hold threads back for
     * long. The calls in that time take none on the timeline, but keep theirs in the store's
     * totals. */
    bool has_goroutines = false;
    VECTOR_EACH (track, &timeline->tracks)
        has_goroutines |= track->kind == TRACK_GOROUTINE;
    if (has_goroutines && store->spans->list.is_counted) {
        struct sums whole = {0};
        add_tile(&whole, store, timeline->start, timeline->end + 1);
        wanted.self = whole.self;
        wanted.total = whole.total;
    }
    uint64_t step = (timeline->end - timeline->start) / TILES;
    for (uint64_t i = 0, from = timeline->start, next; i < TILES; i++, from = next) {
        next = i + 1 < TILES ? timeline->start + i * step + 2 + (uint64_t)lrand48() % step
                             : timeline->end + 1;
        add_tile(&got, store, from, next);
    }
    const uint64_t *left = &got.instructions, *right = &wanted.instructions;
    for (size_t i = 0; i < sizeof got / sizeof *left; i++)
        if (left[i] != right[i]) {
            fprintf(stderr, "sum %zu of the tiles is %" PRIu64 ", not %" PRIu64 "\n", i, left[i],
                    right[i]);
            exit(1);
        }
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 6)
        return 2;
    srand48(strtol(argv[1], NULL, 10));
    struct input_options input = {.path = argv[3]};
    if (argc == 6) {
        vector_push(&input.etm, argv[4]);
        vector_push(&input.images, argv[5]);
    }
    struct error error;
    struct warnings warnings = {0};
    struct recording *recording = recording_open(&input, &warnings, &error);
    if (!recording) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
    struct workers *workers = workers_new(3);
    struct store *store = store_of(recording, (struct store_options){0}, workers);
    struct events whole = {.sink = {keep_events}};
    play_view(store, &(struct view){0}, &whole.sink);
    size_t compared = 0;
    for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
        /* Edges fall on events, or next to them, since that is where windows go wrong. */
        size_t first = (size_t)lrand48() % whole.list.count;
        size_t length = (size_t)lrand48() % (whole.list.count - first) >> lrand48() % 16;
        uint64_t a = whole.list.items[first].time + (uint64_t)lrand48() % 2;
        uint64_t b = whole.list.items[first + length].time + (uint64_t)lrand48() % 2;
        uint64_t until = LESSER(GREATER(GREATER(a, b), 1), store->timeline->end);
        compared += check_window(store, &whole, LESSER(LESSER(a, b), until), until);
    }
    check_tiles(store);
    printf("%zu\n", compared);
    vector_free(&whole.list);
    store_free(store);
    workers_free(workers);
    recording_close(recording);
    warnings_free(&warnings);
    vector_free(&input.etm);
    vector_free(&input.images);
    return 0;
}
