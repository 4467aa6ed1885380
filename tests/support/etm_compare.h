/* Holds the tuned ETMv4 decoder equal to OpenCSD. */
#ifndef TESTS_SUPPORT_ETM_COMPARE_H
#define TESTS_SUPPORT_ETM_COMPARE_H

#include "decode/coresight/trace.h"

struct etm_comparison {
    uint64_t spans, tuned_spans; /* the latter needed no help from OpenCSD */
    uint64_t events, instructions;
    char difference[512]; /* the first; empty if there is none */
};

/* Decodes every span both ways: with no watch, and again with all code watched. */
struct etm_comparison etm_compare(const struct recording *recording);

/* A recording of one unit's unframed `trace`, over `code` at `address`. `trace` must outlive it;
 * close it with recording_close. */
struct recording *etm_recording_of(const struct trace_unit *unit, struct cursor trace,
                                   struct cursor code, uint64_t address);

/* An A64 unit, with a feature for each of the low six bits of `features`. */
enum etm_feature {
    ETM_WITH_RETURN_STACK = 1,
    ETM_WITH_TIMESTAMPS = 2,
    ETM_WITH_CYCLES = 4,
    ETM_WITH_ETE = 8,
    ETM_WITH_WAIT_ATOMS = 16,
    ETM_WITH_CONTEXT_ID = 32,
};
struct trace_unit etm_unit_with(unsigned features);

#endif
