/* Writes a logged run as the perf.data that the kernel and perf would have made of it. */
#ifndef CAPTURE_EMULATE_ENCODE_H
#define CAPTURE_EMULATE_ENCODE_H

#include "capture/emulate/files.h"
#include "capture/emulate/journal.h"
#include "capture/emulate/variants.h"
#include "capture/perfdata/writer.h"

struct encode_result {
    uint64_t trace_bytes;
    uint64_t unexplained; /* as in struct replay_result */
};

/* Adds everything to `writer`, and leaves it to be finished. */
struct encode_result encode_run(const struct journal *journal, const struct variant *variant,
                                struct run_files *files, struct perf_writer *writer);

#endif
