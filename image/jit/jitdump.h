/* A jitdump: the file in which a JIT compiler logs each function that it makes or moves, with its
 * bytes and the time. Linux's tools/perf/Documentation/jitdump-specification.txt defines it. */
#ifndef IMAGE_JIT_JITDUMP_H
#define IMAGE_JIT_JITDUMP_H

#include "image/code_pieces.h"

struct jitdump {
    bool counts_ticks;   /* times are the processor's counter, not CLOCK_MONOTONIC */
    uint64_t first_time; /* of its first record */
    size_t unread;       /* bytes at its end that are cut short or damaged */
};

bool jitdump_has_magic(struct cursor bytes);
/* Adds a piece for each load and move, linked at the offset of its code in `bytes`. Fails if the
 * header is bad, or there are more than `max_pieces`. */
bool jitdump_read(struct cursor bytes, size_t max_pieces, struct jitdump *dump,
                  struct code_pieces *pieces, struct error *error);

#endif
