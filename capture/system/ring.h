/* The two kinds of memory that the kernel writes into: a ring of records, and beside it the AUX
 * ring of trace bytes. Zeroed memory is a ring that is not mapped. */
#ifndef CAPTURE_SYSTEM_RING_H
#define CAPTURE_SYSTEM_RING_H

#include "base/buffer.h"
#include "capture/perfdata/writer.h"

enum {
    AUX_GUARD_SIZE = 4096
};

struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *records;
    size_t size;
    /* A ring can fill while it is being read, so a full one may take two reads, and neither need
     * find more than half of it. One that no read found a quarter full was never full. */
    bool may_have_been_full;

    const uint8_t *aux;
    size_t aux_size;
    uint64_t aux_taken;                /* the AUX head when bytes were last taken */
    uint8_t aux_guard[AUX_GUARD_SIZE]; /* overwrite mode: what lay just before it then */
};

/* Sizes are powers of two, a page or more. These return false with errno set. */
bool ring_map(struct ring *ring, int descriptor, size_t size);
/* With `overwrite`, the hardware never waits for the reader. */
bool ring_map_aux(struct ring *ring, int descriptor, size_t size, bool overwrite);
void ring_unmap(struct ring *ring);

/* Moves every complete record to the end of `out`. */
void ring_take_records(struct ring *ring, struct buffer *out);

/* Sets the bytes and offset of `trace` to what is new, and returns how many there are. The hardware
 * leaves them alone until ring_release_aux. */
size_t ring_peek_aux(const struct ring *ring, struct perf_auxtrace *trace);
void ring_release_aux(struct ring *ring, size_t size);

/* Overwrite mode, with the event disabled: appends what is left of the bytes written since the last
 * call, and sets the offset of the first. Returns whether older ones were overwritten. */
bool ring_take_last_aux(struct ring *ring, struct buffer *out, uint64_t *offset);

#endif
