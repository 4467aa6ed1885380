#include "reconstruct/bundle_store.h"

#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <unistd.h>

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
    int descriptor;
    uint64_t file_size;
    VECTOR(struct bundled_call) loaded;
    size_t loaded_segment; /* its index plus one */
    bool failed;
    struct error failure;
};

struct bundle_store *bundle_store_new(size_t memory)
{
    struct bundle_store *store = xcalloc(1, sizeof *store);
    store->memory_left = memory;
    store->descriptor = -1;
    return store;
}

void bundle_store_free(struct bundle_store *store)
{
    if (!store)
        return;
    if (store->descriptor >= 0)
        close(store->descriptor);
    VECTOR_EACH (segment, &store->segments)
        free(segment->calls);
    vector_free(&store->segments);
    vector_free(&store->loaded);
    free(store);
}

static void spill(struct bundle_store *store, struct segment *segment)
{
    size_t size = segment->count * sizeof *segment->calls;
    if (store->descriptor < 0 && !store->failed) {
        store->descriptor = file_open_scratch(&store->failure);
        store->failed = store->descriptor < 0;
    }
    if (!store->failed && !file_write_all(store->descriptor, segment->calls, size))
        store->failed = !file_scratch_failed(&store->failure);
    segment->offset = store->file_size;
    store->file_size += size;
}

static void add_segment(struct bundle_store *store, size_t capacity)
{
    struct segment *last = store->segments.count ? vector_last(&store->segments) : NULL;
    size_t size = last ? last->count * sizeof *last->calls : 0;
    struct bundled_call *calls = NULL;
    if (size > store->memory_left) {
        spill(store, last);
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
    errno = EIO;
    if (pread(store->descriptor, store->loaded.items, size, (off_t)segment->offset) !=
        (ssize_t)size)
        store->failed = !file_scratch_failed(&store->failure);
}

const struct bundled_call *bundle_store_read(struct bundle_store *store, uint64_t place)
{
    size_t index = place >> 32;
    const struct bundled_call *calls = store->segments.items[index].calls;
    if (!calls && store->loaded_segment != index + 1 && !store->failed)
        load(store, index);
    return store->failed ? NULL : (calls ? calls : store->loaded.items) + (uint32_t)place;
}

bool bundle_store_check(const struct bundle_store *store, struct error *error)
{
    if (store->failed)
        *error = store->failure;
    return !store->failed;
}
