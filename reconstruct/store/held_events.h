/* The events of a log that may still be amended after they have left its ring. Past a size, the
 * oldest go to a scratch file. Zeroed memory is empty. */
#ifndef RECONSTRUCT_STORE_HELD_EVENTS_H
#define RECONSTRUCT_STORE_HELD_EVENTS_H

#include "base/vector.h"
#include "reconstruct/store/spill_file.h"
#include "reconstruct/store/timeline_event.h"

enum {
    EVENT_CHUNK_SIZE = 8192
};

struct event_chunk {
    struct timeline_event events[EVENT_CHUNK_SIZE];
    uint64_t keys[EVENT_CHUNK_SIZE];
};

struct held_events {
    VECTOR(struct event_chunk *) chunks; /* NULL for those in the file */
    size_t spilled;                      /* chunks */
    uint64_t count;
    struct spill_file file;
};

/* Returns its index. */
uint64_t held_events_add(struct held_events *held, const struct timeline_event *event,
                         uint64_t key);
/* Overwrites `size` bytes at `offset` in an event. */
void held_events_amend(struct held_events *held, uint64_t index, size_t offset, const void *bytes,
                       size_t size);
/* Hands over a chunk, which the caller frees. */
struct event_chunk *held_events_take_chunk(struct held_events *held, size_t chunk);
void held_events_free(struct held_events *held);

#endif
