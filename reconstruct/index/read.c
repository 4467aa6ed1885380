/* The checksum is tested before anything is read, so the rest need not doubt what it finds. */
#include "base/memory.h"
#include "decode/images.h"
#include "reconstruct/index/format.h"
#include "reconstruct/reconstruct.h"

#include <libdeflate.h>

#define TAKE(in, value) take(in, &(value), sizeof(value))
#define TAKE_VECTOR(in, vector)                                                                    \
    do {                                                                                           \
        size_t count_ = cursor_varint(in);                                                         \
        vector_reserve(vector, count_);                                                            \
        (vector)->count = count_;                                                                  \
        take(in, (vector)->items, count_ * sizeof *(vector)->items);                               \
    } while (0)

static void take(struct cursor *in, void *value, size_t size)
{
    const uint8_t *bytes = cursor_bytes(in, size);
    if (bytes)
        memcpy(value, bytes, size);
}

static bool is_whole(struct cursor *in, uint64_t key)
{
    struct index_header header = {0};
    TAKE(in, header);
    return !in->overrun && memcmp(header.magic, INDEX_MAGIC, sizeof header.magic) == 0 &&
           header.key == key && header.checksum == libdeflate_crc32(0, in->at, in->left);
}

static bool has_same_code(struct cursor *in, const struct recording *recording)
{
    for (size_t number; (number = cursor_varint(in));) {
        if (number-- > recording_image_count(recording) ||
            cursor_u64(in) != recording_image_fingerprint(recording, number))
            return false;
        const struct image *image = recording_image(recording, number);
        if (cursor_u8(in) && (!image || cursor_u64(in) != image_debug_fingerprint(image)))
            return false;
    }
    return true;
}

static void take_functions(struct cursor *in, struct store *store)
{
    struct timeline *timeline = store->timeline;
    for (uint64_t left = cursor_varint(in); left > 1; left--) {
        uint64_t image = cursor_varint(in);
        struct function function = {.image = image ? recording_image(timeline->recording, image - 1)
                                                   : NULL};
        function.address = cursor_varint(in);
        function.flags = (unsigned)cursor_varint(in);
        function.name = cursor_string(in);
        functions_restore(timeline->functions, &function);
    }
    TAKE_VECTOR(in, &store->traits.by_function);
}

/* A new timeline has the first few strings already, with the same numbers. */
static void take_timeline(struct cursor *in, struct timeline *timeline)
{
    for (uint64_t left = cursor_varint(in); left; left--)
        string_table_intern(&timeline->strings, cursor_string(in));
    TAKE_VECTOR(in, &timeline->stacks.nodes);
    TAKE_VECTOR(in, &timeline->tracks);
    for (size_t i = 1; i < timeline->tracks.count; i++)
        if (timeline->tracks.items[i].kind == TRACK_THREAD)
            map_set(&timeline->thread_tracks, timeline->tracks.items[i].id, 0, i);
    TAKE_VECTOR(in, &timeline->caveats);
    TAKE(in, timeline->start);
    TAKE(in, timeline->end);
    TAKE(in, timeline->counted_event);
    TAKE(in, timeline->has_labels);
}

static void take_totals(struct cursor *in, struct totals *totals)
{
    take(in, totals, offsetof(struct totals, functions));
    for (uint64_t id = 0, count = cursor_varint(in); id < count; id++) {
        struct function_totals *function = totals_of_function(totals, (uint32_t)id);
        struct histogram *durations = &function->durations;
        uint64_t *const numbers[] = {
            &function->calls,       &function->total, &function->self, &function->gaps,
            &function->guessed,     &function->sum,   &function->min,  &function->slowest_time,
            &function->median_time, &durations->max};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            *numbers[i] = cursor_varint(in);
        durations->first = (uint32_t)cursor_varint(in);
        durations->length = (uint32_t)cursor_varint(in);
        if (durations->length)
            durations->counts = xreallocarray(NULL, durations->length, sizeof *durations->counts);
        for (uint32_t i = 0; i < durations->length; i++)
            durations->counts[i] = cursor_varint(in);
    }
    TAKE_VECTOR(in, &totals->allocations.sites);
}

static bool take_spans(struct cursor *in, struct store *store)
{
    struct span_list list = {.is_measured = true};
    TAKE_VECTOR(in, &list.spans);
    TAKE(in, list.is_counted);
    TAKE_VECTOR(in, &store->longest_folded);
    struct error error;
    bool is_open = reconstruct_open_spans(store, &list, &error);
    vector_free(&list.spans);
    return is_open;
}

static void take_logs(struct cursor *in, struct timeline *timeline)
{
    for (uint64_t left = cursor_varint(in); left; left--) {
        struct timeline_log *log = xcalloc(1, sizeof *log);
        TAKE_VECTOR(in, &log->pages);
        log->bytes.left = cursor_varint(in);
        vector_push(&timeline->logs, log);
    }
    VECTOR_EACH (log, &timeline->logs)
        (*log)->bytes = cursor_take(in, (*log)->bytes.left);
}

bool index_read(struct store *store, uint64_t key)
{
    struct cursor in = cursor_of(store->index.bytes, store->index.size);
    if (!is_whole(&in, key) || !has_same_code(&in, store->timeline->recording))
        return false;
    take_functions(&in, store);
    take_timeline(&in, store->timeline);
    take_totals(&in, &store->totals);
    for (uint64_t left = cursor_varint(&in); left; left--) {
        const char *message = cursor_string(&in), *hint = cursor_string(&in);
        warnings_add(&store->warnings, *hint ? hint : NULL, "%s", message);
    }
    TAKE(&in, store->go_overlap);
    TAKE(&in, store->sample_interval);
    if (cursor_u8(&in) && !take_spans(&in, store))
        return false;
    take_logs(&in, store->timeline);
    return !in.overrun && !in.left;
}
