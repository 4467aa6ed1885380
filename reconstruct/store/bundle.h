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

/* Working memory for the functions below. Zeroed memory is ready. */
struct bundle_scratch {
    VECTOR(uint32_t) by_depth;
};

/* What to keep of a bundle. */
struct bundle_filter {
    uint64_t time;         /* the bundle's */
    uint32_t origin;       /* the `start` that means that time; starts wrap around */
    uint64_t floor;        /* earlier times are raised to it, and the result counts from it */
    uint64_t from, until;  /* the window */
    uint64_t min_duration; /* within it */
    uint64_t max_depth;    /* exclusive */
    const uint8_t *traits; /* bits by function, or NULL */
    uint8_t drops_call;    /* the traits that leave out a call */
    uint8_t drops_all;     /* and those that leave out all inside it as well */
};

/* Copies the calls that pass to `kept`, cut to the window, and returns their count. Depths may
 * count from any number: the first call's. */
size_t bundle_filter(const struct bundled_call *calls, size_t count,
                     const struct bundle_filter *filter, struct bundled_call *kept,
                     struct bundle_scratch *scratch);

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
