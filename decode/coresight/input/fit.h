/* Finds how a raw dump is framed, whose trace it holds and which register settings it was made
 * with, by decoding a little under each guess. */
#ifndef DECODE_CORESIGHT_INPUT_FIT_H
#define DECODE_CORESIGHT_INPUT_FIT_H

#include "decode/coresight/trace.h"

struct fit_request {
    struct cursor bytes;
    bool is_aligned; /* it is known to start with a frame */
    /* Each serves for its own trace ID, and the first for any other. */
    const struct trace_unit *units;
    size_t unit_count;
    bool guess_control; /* try the usual values of ETMCR or TRCCONFIGR */
};

/* Adds the units and the buffer to the recording's trace; none, if it has no synchronisation.
 * Returns how many times the frames lose their alignment. */
size_t fit_dump(struct recording *recording, const struct fit_request *request);

#endif
