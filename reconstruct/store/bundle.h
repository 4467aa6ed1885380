/* Calls that one thread made and finished between two of the stack builder's events. They go from
 * a worker to a painter as one array, which costs far less than an ENTER and a LEAVE for each. */
#ifndef RECONSTRUCT_STORE_BUNDLE_H
#define RECONSTRUCT_STORE_BUNDLE_H

#include "base/vector.h"
#include "reconstruct/store/histogram.h"

/* A bundle has them in the order in which they began. */
struct bundled_call {
    uint32_t start; /* from the bundle's time */
    uint32_t duration;
    uint32_t function;
    uint32_t depth; /* how many calls of the bundle enclose it */
};

/* What only some queries need of a call. */
struct call_detail {
    uint64_t first_instruction, last_instruction; /* counted from the bundle's start */
    uint64_t return_address;                      /* or CALL_IS_INLINED */
};

#define CALL_IS_INLINED UINT64_MAX

/* Working memory for the functions below. Zeroed memory is ready. */
struct bundle_scratch {
    VECTOR(uint32_t) by_depth;
};

void bundle_count_durations(const struct bundled_call *calls, size_t count,
                            struct histogram *durations);

/* The beginning or the end of a call. */
struct bundle_edge {
    uint32_t time;
    uint32_t function : 31, begins : 1;
};

/* How deep the calls nest. */
uint32_t bundle_depth(const struct bundled_call *calls, size_t count);
/* Writes the two edges of each call, in order of time. */
void bundle_edges(const struct bundled_call *calls, size_t count, struct bundle_edge *edges,
                  struct bundle_scratch *scratch);

#endif
