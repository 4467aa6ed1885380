#include "capture/system/ring.h"

#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

bool ring_map(struct ring *ring, int descriptor, size_t size)
{
    uint8_t *base =
        mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (base == MAP_FAILED)
        return false;
    ring->control = (void *)base;
    ring->records = base + page_size();
    ring->size = size;
    return true;
}

bool ring_map_aux(struct ring *ring, int descriptor, size_t size, bool overwrite)
{
    ring->control->aux_offset = page_size() + ring->size;
    ring->control->aux_size = size;
    /* A mapping that cannot be written is how the kernel is asked to overwrite. */
    void *base = mmap(NULL, size, PROT_READ | (overwrite ? 0 : PROT_WRITE), MAP_SHARED, descriptor,
                      (off_t)ring->control->aux_offset);
    if (base == MAP_FAILED)
        return false;
    ring->aux = base;
    ring->aux_size = size;
    return true;
}

void ring_unmap(struct ring *ring)
{
    if (ring->aux)
        munmap((void *)ring->aux, ring->aux_size);
    if (ring->control)
        munmap(ring->control, page_size() + ring->size);
    *ring = (struct ring){0};
}

/* The `count` bytes from `position` on, in a ring of `size`. */
static struct perf_auxtrace split(const uint8_t *bytes, size_t size, uint64_t position,
                                  size_t count)
{
    size_t start = position & (size - 1), first = LESSER(count, size - start);
    return (struct perf_auxtrace){
        .parts = {bytes + start, bytes}, .sizes = {first, count - first}, .offset = position};
}

static void append_parts(struct buffer *out, struct perf_auxtrace parts)
{
    buffer_append(out, parts.parts[0], parts.sizes[0]);
    buffer_append(out, parts.parts[1], parts.sizes[1]);
}

void ring_take_records(struct ring *ring, struct buffer *out)
{
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = ring->control->data_tail;
    ring->may_have_been_full |= head - tail >= ring->size / 4;
    append_parts(out, split(ring->records, ring->size, tail, LESSER(head - tail, ring->size)));
    __atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
}

static uint64_t aux_head(const struct ring *ring)
{
    return __atomic_load_n(&ring->control->aux_head, __ATOMIC_ACQUIRE);
}

size_t ring_peek_aux(const struct ring *ring, struct perf_auxtrace *trace)
{
    size_t count = LESSER(aux_head(ring) - ring->aux_taken, ring->aux_size);
    *trace = split(ring->aux, ring->aux_size, ring->aux_taken, count);
    return count;
}

void ring_release_aux(struct ring *ring, size_t size)
{
    ring->aux_taken += size;
    __atomic_store_n(&ring->control->aux_tail, ring->aux_taken, __ATOMIC_RELEASE);
}

/* CoreSight's head counts on for ever, but PT's is only a place in the ring. A full lap then shows
 * in the bytes just before the last head, which nothing else would have changed. */
static bool has_lapped(const struct ring *ring, uint64_t head, size_t fresh)
{
    if (head > ring->aux_taken && head - ring->aux_taken >= ring->aux_size)
        return true;
    size_t untouched = LESSER((size_t)AUX_GUARD_SIZE, ring->aux_size - fresh);
    for (size_t back = 1; back <= untouched; back++)
        if (ring->aux[(ring->aux_taken - back) & (ring->aux_size - 1)] !=
            ring->aux_guard[AUX_GUARD_SIZE - back])
            return true;
    return false;
}

bool ring_take_last_aux(struct ring *ring, struct buffer *out, uint64_t *offset)
{
    uint64_t head = aux_head(ring);
    size_t mask = ring->aux_size - 1, count = (head - ring->aux_taken) & mask;
    bool lapped = has_lapped(ring, head, count);
    if (lapped)
        count = ring->aux_size;
    *offset = (head >= count ? head : head + ring->aux_size) - count;
    append_parts(out, split(ring->aux, ring->aux_size, *offset, count));
    for (size_t back = 1; back <= AUX_GUARD_SIZE; back++)
        ring->aux_guard[AUX_GUARD_SIZE - back] = ring->aux[(head - back) & mask];
    ring->aux_taken = head;
    return lapped;
}
