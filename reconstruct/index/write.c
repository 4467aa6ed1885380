#include "decode/images.h"
#include "image/source.h"
#include "reconstruct/index/format.h"

#include <libdeflate.h>

#define PUT(out, value) buffer_append(out, &(value), sizeof(value))
#define PUT_VECTOR(out, vector)                                                                    \
    (buffer_varint(out, (vector)->count),                                                          \
     buffer_append(out, (vector)->items, (vector)->count * sizeof *(vector)->items))

static void put_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

/* Fills `numbers` with each image's, plus 1. */
static bool put_code(struct buffer *out, const struct store *store, struct map *numbers)
{
    const struct recording *recording = store->timeline->recording;
    for (size_t number = 0; number < recording_image_count(recording); number++) {
        if (!recording_image_is_used(recording, number))
            continue;
        const struct image *image = recording_image(recording, number);
        /* libdw finds the parts of split DWARF by itself. */
        if (image && store->options.has_inlined && source_is_split(image))
            return false;
        bool has_sought_debug_file = image && image_has_sought_debug_file(image);
        buffer_varint(out, number + 1);
        buffer_u64(out, recording_image_fingerprint(recording, number));
        buffer_u8(out, has_sought_debug_file);
        if (has_sought_debug_file)
            buffer_u64(out, image_debug_fingerprint(image));
        map_set(numbers, (uintptr_t)image, 0, image ? number + 1 : 0);
    }
    buffer_varint(out, 0);
    return true;
}

static bool put_functions(struct buffer *out, const struct store *store, const struct map *numbers)
{
    buffer_varint(out, store->traits.by_function.count);
    for (uint32_t id = 1; id < store->traits.by_function.count; id++) {
        const struct function *function = functions_get(store->timeline->functions, id);
        uint64_t image = map_get(numbers, (uintptr_t)function->image, 0);
        if (function->image && !image)
            return false;
        buffer_varint(out, image);
        buffer_varint(out, function->address);
        buffer_varint(out, function->flags);
        put_text(out, function->name);
    }
    PUT_VECTOR(out, &store->traits.by_function);
    return true;
}

static void put_timeline(struct buffer *out, const struct timeline *timeline)
{
    buffer_varint(out, timeline->strings.texts.count);
    for (uint32_t id = 1; id <= timeline->strings.texts.count; id++)
        put_text(out, string_table_text(&timeline->strings, id));
    PUT_VECTOR(out, &timeline->stacks.nodes);
    PUT_VECTOR(out, &timeline->tracks);
    PUT_VECTOR(out, &timeline->caveats);
    PUT(out, timeline->start);
    PUT(out, timeline->end);
    PUT(out, timeline->counted_event);
    PUT(out, timeline->has_labels);
}

static void put_totals(struct buffer *out, const struct totals *totals)
{
    buffer_append(out, totals, offsetof(struct totals, functions));
    buffer_varint(out, totals->functions.count);
    VECTOR_EACH (function, &totals->functions) {
        const struct histogram *durations = &function->durations;
        const uint64_t numbers[] = {function->calls, function->total,        function->self,
                                    function->gaps,  function->guessed,      function->sum,
                                    function->min,   function->slowest_time, function->median_time,
                                    durations->max,  durations->first,       durations->length};
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            buffer_varint(out, numbers[i]);
        for (uint32_t i = 0; i < durations->length; i++)
            buffer_varint(out, durations->counts[i]);
    }
    PUT_VECTOR(out, &totals->allocations.sites);
}

static void put_rest(struct buffer *out, const struct store *store)
{
    buffer_varint(out, store->warnings.list.count);
    VECTOR_EACH (warning, &store->warnings.list) {
        put_text(out, warning->message);
        put_text(out, warning->hint ? warning->hint : "");
    }
    PUT(out, store->go_overlap);
    PUT(out, store->sample_interval);
    buffer_u8(out, store->spans != NULL);
    if (store->spans) {
        PUT_VECTOR(out, &store->spans->list.spans);
        PUT(out, store->spans->list.is_counted);
        PUT_VECTOR(out, &store->longest_folded);
    }
    buffer_varint(out, store->timeline->logs.count);
    VECTOR_EACH (log, &store->timeline->logs) {
        PUT_VECTOR(out, &(*log)->pages);
        buffer_varint(out, (*log)->bytes.left);
    }
}

bool index_write(const struct store *store, uint64_t key, struct index_parts *parts)
{
    *parts = (struct index_parts){0};
    struct buffer *out = &parts->tables;
    struct index_header header = {INDEX_MAGIC, key, 0};
    PUT(out, header);
    struct map numbers = {0};
    bool can_be_checked = put_code(out, store, &numbers) && put_functions(out, store, &numbers);
    map_free(&numbers);
    if (!can_be_checked)
        return false;
    put_timeline(out, store->timeline);
    put_totals(out, &store->totals);
    put_rest(out, store);

    vector_push(&parts->pieces, cursor_of(out->bytes, out->size));
    uint32_t checksum = libdeflate_crc32(0, out->bytes + sizeof header, out->size - sizeof header);
    VECTOR_EACH (log, &store->timeline->logs) {
        vector_push(&parts->pieces, (*log)->bytes);
        checksum = libdeflate_crc32(checksum, (*log)->bytes.at, (*log)->bytes.left);
    }
    header.checksum = checksum;
    memcpy(out->bytes, &header, sizeof header);
    return true;
}

void index_parts_free(struct index_parts *parts)
{
    buffer_free(&parts->tables);
    vector_free(&parts->pieces);
}
