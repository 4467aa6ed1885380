/* Turns the packets of an ETMv4 unit that speculates into those of one that does not: it holds each
 * back until it is committed, and drops or corrects what is cancelled. OpenCSD could do that, but
 * it then reports an element long after its packet, and some versions crash on a wrong count. */
#ifndef DECODE_CORESIGHT_SPECULATION_H
#define DECODE_CORESIGHT_SPECULATION_H

#include "decode/coresight/opencsd.h"

struct held_packet {
    ocsd_etmv4_i_pkt raw;
    uint64_t offset;
    enum etm_packet_kind kind;
    uint32_t elements; /* how many of those that the unit counts: the architecture's P0 elements */
};

/* Start zeroed, but for the first three. */
struct speculation {
    const struct trace_unit *unit;
    void (*release)(void *context, const struct held_packet *packet);
    void *context;

    VECTOR(struct held_packet) held;
    size_t first;       /* those before it have been released */
    uint64_t depth;     /* the elements that are held */
    bool wants_address; /* the last element is not complete without one */
    bool is_synced;
};

void speculation_add(struct speculation *speculation, const struct etm_packet *packet);
/* The trace ends. Frees the memory. */
void speculation_finish(struct speculation *speculation);

#endif
