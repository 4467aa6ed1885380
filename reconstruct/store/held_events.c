#include "reconstruct/store/held_events.h"

#include "base/memory.h"

#include <string.h>

enum {
    MAX_CHUNKS_IN_MEMORY = 128
};

static void add_chunk(struct held_events *held)
{
    struct event_chunk *chunk;
    if (held->chunks.count - held->spilled < MAX_CHUNKS_IN_MEMORY) {
        chunk = xmalloc(sizeof *chunk);
    } else {
        chunk = held->chunks.items[held->spilled];
        spill_file_write(&held->file, chunk, sizeof *chunk, held->spilled * sizeof *chunk);
        held->chunks.items[held->spilled++] = NULL;
    }
    vector_push(&held->chunks, chunk);
}

uint64_t held_events_add(struct held_events *held, const struct timeline_event *event, uint64_t key)
{
    size_t place = held->count % EVENT_CHUNK_SIZE;
    if (!place)
        add_chunk(held);
    struct event_chunk *chunk = *vector_last(&held->chunks);
    chunk->events[place] = *event;
    chunk->keys[place] = key;
    return held->count++;
}

void held_events_amend(struct held_events *held, uint64_t index, size_t offset, const void *bytes,
                       size_t size)
{
    size_t chunk = index / EVENT_CHUNK_SIZE;
    offset += index % EVENT_CHUNK_SIZE * sizeof(struct timeline_event);
    if (chunk >= held->spilled)
        memcpy((uint8_t *)held->chunks.items[chunk] + offset, bytes, size);
    else
        spill_file_write(&held->file, bytes, size, chunk * sizeof(struct event_chunk) + offset);
}

struct event_chunk *held_events_take_chunk(struct held_events *held, size_t chunk)
{
    struct event_chunk *taken = held->chunks.items[chunk];
    held->chunks.items[chunk] = NULL;
    if (chunk < held->spilled) {
        taken = xcalloc(1, sizeof *taken);
        spill_file_read(&held->file, taken, sizeof *taken, chunk * sizeof *taken);
    }
    return taken;
}

void held_events_free(struct held_events *held)
{
    VECTOR_EACH (chunk, &held->chunks)
        free(*chunk);
    vector_free(&held->chunks);
    spill_file_close(&held->file);
}
