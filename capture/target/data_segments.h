/* perf's unwinder reads .eh_frame through the mappings of a file's data. It has the kernel report
 * every mapping of data; these few, worked out from the file, are all that it needs. */
#ifndef CAPTURE_TARGET_DATA_SEGMENTS_H
#define CAPTURE_TARGET_DATA_SEGMENTS_H

#include "capture/target/change.h"

/* Visits the data segments that were loaded with the code that `code` maps. They take its identity.
 * `as_reported` is that mapping before the code store identified it. */
void data_segments_each(const struct process_change *code, const struct perf_mapping *as_reported,
                        change_visitor *visit, void *context);

#endif
