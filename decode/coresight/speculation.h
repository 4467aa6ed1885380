/* Follows which ETMv4 elements are still speculative. OpenCSD trusts a packet that commits, cancels
 * or corrects elements to name some that exist, and some versions crash if it does not. */
#ifndef DECODE_CORESIGHT_SPECULATION_H
#define DECODE_CORESIGHT_SPECULATION_H

#include "decode/coresight/opencsd.h"

/* Start zeroed. */
struct speculation {
    uint64_t depth;
    uint64_t atoms;     /* which of the last 64 elements are atoms, the newest lowest */
    bool wants_address; /* the last element is not complete without one */
    bool is_synced;
};

/* Returns false for a packet that makes no sense after the earlier ones. */
bool speculation_admits(struct speculation *speculation, const struct trace_unit *unit,
                        const struct etm_packet *packet);

#endif
