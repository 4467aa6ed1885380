/* The text of --emulate: which files to make of a run, and how. docs/emulation.md lists it all. */
#ifndef CAPTURE_EMULATE_VARIANTS_H
#define CAPTURE_EMULATE_VARIANTS_H

#include "base/error.h"
#include "base/vector.h"

#include <stdint.h>

enum layout {
    LAYOUT_CPU,
    LAYOUT_THREAD,
    LAYOUT_BY_TIMING /* until the settings are checked */
};
enum timing {
    TIMING_NONE,
    TIMING_TSC,
    TIMING_MTC,
    TIMING_CYC
};
enum compression {
    COMPRESSION_OFF,
    COMPRESSION_ON,
    COMPRESSION_UNLESS_GO
};
enum address_form {
    ADDRESS_SHORTEST,
    ADDRESS_FULL,
    ADDRESS_RANDOM
};

enum sink {
    SINK_OWN,
    SINK_SHARED,
    SINK_TRBE
};
enum context_ids {
    IDS_KEPT,
    IDS_WITHHELD,
    IDS_ZERO
};

/* One output. Every setting is a number; where it is a choice, one of the enums above. */
struct variant {
    const char *path;
    uint64_t layout, cpus, seed;
    uint64_t timing, mtc_period;
    uint64_t coarse; /* blocks for each reading of the clock */
    uint64_t return_compression, deferred_tips, long_tnt, padding, address_form;
    uint64_t sync_period; /* bytes */
    uint64_t chunk_size, cut_packets;
    uint64_t start, stop;                         /* percent of the run's blocks */
    uint64_t overflow, lose, collide, interrupts; /* mean blocks between two; 0 for never */
    uint64_t swaps;
    uint64_t sink, sink_size, context_ids, has_virtual_counter;
};

struct variants {
    VECTOR(struct variant) outputs;
    const char *truth; /* NULL for no truth file */
    uint64_t truth_has_branches;
    char *text; /* holds the strings */
};

/* `text` may be NULL. The first output is `path`. Free `variants` even after a failure. */
bool variants_parse(struct variants *variants, const char *text, const char *path,
                    struct error *error);
void variants_free(struct variants *variants);

#endif
