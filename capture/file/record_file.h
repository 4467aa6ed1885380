/* One perf.data file of a recorder: what comes before the records, and the records themselves. */
#ifndef CAPTURE_FILE_RECORD_FILE_H
#define CAPTURE_FILE_RECORD_FILE_H

#include "capture/source/source.h"
#include "capture/source/tracefs.h"
#include "capture/system/clock.h"
#include "capture/system/events.h"
#include "capture/target/change.h"

/* How a recording is being made. */
struct record_setup {
    const struct record_options *options;
    struct source source;
    struct tracefs_events tracepoints;
    struct event_set events;
    struct record_clock clock;
};

struct record_file {
    const struct record_setup *setup;
    struct perf_writer *writer; /* NULL when no file is open */
    struct ZSTD_CCtx_s *compressor;
    struct buffer batch; /* records that wait to be compressed */
    bool round_has_records;
    uint64_t trace_bytes, samples;
};

/* Takes over `writer`, and describes the machine and the events. The disk is untouched until the
 * first flush. */
void record_file_begin(struct record_file *file, struct perf_writer *writer,
                       struct record_setup *setup);
void record_file_add(struct record_file *file, const struct kernel_record *record);
/* A change_visitor, whose context is the file. */
void record_file_add_change(void *context, struct process_change *change);
/* Only the bytes and the offset of `trace` need be set. */
void record_file_add_trace(struct record_file *file, const struct cpu_ring *ring,
                           struct perf_auxtrace *trace);
/* Marks the end of one pass over all rings. */
void record_file_end_round(struct record_file *file);
/* Closes it, and sets the size and the counts in `saved`. */
bool record_file_finish(struct record_file *file, struct saved_file *saved, struct error *error);
/* Takes a file that is not open. */
void record_file_discard(struct record_file *file);

#endif
