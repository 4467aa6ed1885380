#include "reconstruct/store/bundle_store.h"

#include "base/memory.h"
#include "reconstruct/store/spill_file.h"

enum {
    SEGMENT_CALLS = 1 << 16
};

/* A bundle lies within one. Its place is the segment's index, and below that its own. */
struct segment {
    struct bundled_call *calls; /* NULL if they are in the file */
    size_t count, capacity;
    uint64_t offset;
};

struct bundle_store {
    VECTOR(struct segment) segments;
    size_t memory_left;
    struct spill_file file;
    uint64_t file_size;
    VECTOR(struct bundled_call) loaded;
    size_t loaded_segment; /* its index plus one */
};

struct bundle_store *bundle_store_new(size_t memory)
{
    struct bundle_store *store = xcalloc(1, sizeof *store);
    store->memory_left = memory;
    return store;
}

void bundle_store_free(struct bundle_store *store)
{
    if (!store)
        return;
    spill_file_close(&store->file);
    VECTOR_EACH (segment, &store->segments)
        free(segment->calls);
    vector_free(&store->segments);
    vector_free(&store->loaded);
    free(store);
}

static void add_segment(struct bundle_store *store, size_t capacity)
{
    struct segment *last = store->segments.count ? vector_last(&store->segments) : NULL;
    size_t size = last ? last->count * sizeof *last->calls : 0;
    struct bundled_call *calls = NULL;
    if (size > store->memory_left) {
        spill_file_write(&store->file, last->calls, size, store->file_size);
        last->offset = store->file_size;
        store->file_size += size;
        calls = last->calls;
        last->calls = NULL;
    }
    store->memory_left -= LESSER(size, store->memory_left);
    vector_push(&store->segments,
                (struct segment){xreallocarray(calls, capacity, sizeof *calls), 0, capacity, 0});
}

struct bundled_call *bundle_store_room(struct bundle_store *store, size_t count)
{
    struct segment *last = store->segments.count ? vector_last(&store->segments) : NULL;
    if (!last || last->capacity - last->count < count) {
        add_segment(store, GREATER(count, SEGMENT_CALLS));
        last = vector_last(&store->segments);
    }
    return last->calls + last->count;
}

uint64_t bundle_store_keep(struct bundle_store *store, size_t count)
{
    struct segment *last = vector_last(&store->segments);
    last->count += count;
    return (uint64_t)(store->segments.count - 1) << 32 | (last->count - count);
}

static void load(struct bundle_store *store, size_t index)
{
    const struct segment *segment = &store->segments.items[index];
    size_t size = segment->count * sizeof *segment->calls;
    vector_reserve(&store->loaded, segment->count);
    store->loaded_segment = index + 1;
    spill_file_read(&store->file, store->loaded.items, size, segment->offset);
}

const struct bundled_call *bundle_store_read(struct bundle_store *store, uint64_t place)
{
    size_t index = place >> 32;
    const struct bundled_call *calls = store->segments.items[index].calls;
    if (!calls && store->loaded_segment != index + 1)
        load(store, index);
    return store->file.failed ? NULL : (calls ? calls : store->loaded.items) + (uint32_t)place;
}

bool bundle_store_check(const struct bundle_store *store, struct error *error)
{
    return spill_file_check(&store->file, error);
}
