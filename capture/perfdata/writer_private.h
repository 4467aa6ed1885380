/* Shared by the two halves of the writer: the file, and the records that it makes up. */
#ifndef CAPTURE_PERFDATA_WRITER_PRIVATE_H
#define CAPTURE_PERFDATA_WRITER_PRIVATE_H

#include "base/formats/perf_status.h"
#include "base/string_table.h"
#include "capture/perfdata/writer.h"

struct event {
    struct perf_event_attr attr;
    char *name;
    VECTOR(struct perf_event_id) ids;
};

struct perf_writer {
    char *path;
    int descriptor; /* -1 until the first flush */
    int claim;      /* on the name (capture/perfdata/output_claim.h); -1 for a device */
    int failure;    /* errno of the first failure */
    struct perf_file_header header;
    struct perf_status status;
    size_t caveats_size;
    struct buffer pending;
    VECTOR(struct event) events;
    struct map event_numbers; /* id -> place in `events`, from 1 */
    struct buffer features[PERF_FEATURE_LIMIT];
    bool has_feature[PERF_FEATURE_LIMIT];
    VECTOR(struct perf_section) auxtraces; /* offsets count from the start of the data */
    struct string_table listed_files;
    bool features_are_written;
};

/* Call it after adding a whole record to `pending`. */
void perf_writer_flush_if_full(struct perf_writer *writer);

#endif
