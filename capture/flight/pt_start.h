/* Dates the PSBs in a ring of Intel PT, so that a snapshot can start at one. */
#ifndef CAPTURE_FLIGHT_PT_START_H
#define CAPTURE_FLIGHT_PT_START_H

#include "base/cursor.h"
#include "base/formats/perf_format.h"

/* Finds the first PSB in `trace` with a time of `earliest` or later. Returns false if none has.
 * `reference` is the hardware counter now. */
bool pt_start_find(struct cursor trace, const struct time_conversion *conversion,
                   uint64_t reference, uint64_t earliest, size_t *offset, uint64_t *time);

#endif
