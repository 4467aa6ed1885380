/* Keeps the perf maps and jitdumps of the recorded processes inside the recording, so that it
 * decodes after they are deleted, or their container is gone. image/jit/jit_file.h has the format.
 */
#ifndef CAPTURE_TARGET_JIT_KEEPER_H
#define CAPTURE_TARGET_JIT_KEEPER_H

#include "base/map.h"
#include "base/warnings.h"
#include "capture/target/change.h"

/* Zeroed memory has no files. */
struct jit_keeper {
    VECTOR(struct noted_jit_file) files;
    struct map noted; /* by process, and the hash of a dump's path or 0 for the map */
    size_t held;      /* descriptors */
};

/* Tell it of each mapping and each fork, while the process is still likely to be there. */
void jit_keeper_note(struct jit_keeper *keeper, const struct process_change *change);
/* Copies the files as they are now. `clock_offset` leads from CLOCK_MONOTONIC to the recording's
 * clock. */
void jit_keeper_write(const struct jit_keeper *keeper, struct perf_writer *writer,
                      uint64_t clock_offset, struct warnings *warnings);
void jit_keeper_free(struct jit_keeper *keeper);

#endif
