/* What an emulated perf.data says of itself: its events, its clock and its machine. */
#ifndef CAPTURE_EMULATE_PREAMBLE_H
#define CAPTURE_EMULATE_PREAMBLE_H

#include "capture/emulate/unit.h"

struct preamble {
    const struct unit_model *model;
    const struct variant *variant;
    uint32_t cpus;
    const struct perf_event_id *rings; /* `id` is that of the trace event, and is even */
    size_t ring_count;
};

/* The id of the event that reports a ring's sideband. */
static inline uint64_t sideband_id(const struct perf_event_id *ring)
{
    return ring->id + 1;
}

void preamble_write(const struct preamble *preamble, struct perf_writer *writer);

#endif
