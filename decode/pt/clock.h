/* Estimates time from TSC, TMA, MTC, CYC and CBR packets. */
#ifndef DECODE_PT_CLOCK_H
#define DECODE_PT_CLOCK_H

#include "decode/pt/packet.h"
#include "decode/recording.h"

struct pt_clock {
    uint64_t estimate;       /* on the recording's clock; 0 until the first TSC */
    uint64_t anchor, cycles; /* the time of the last TSC or MTC, and cycles since */
    uint64_t cycle_length;   /* in 1/65536 of the clock's unit; 0 if unknown */
    uint64_t tsc;
    uint64_t crystal_base, crystal_ticks; /* a TSC value, and crystal ticks since */
    uint32_t last_mtc, known_mtc_bits;    /* `known_mtc_bits` is 0 until a TMA */
    uint64_t reference;                   /* a full counter value near the trace */
    const struct recording *recording;
};

/* Takes a packet from PACKET_TSC to PACKET_CBR. */
void pt_clock_update(struct pt_clock *clock, const struct packet *packet);

static inline void pt_clock_add_cycles(struct pt_clock *clock, uint64_t cycles)
{
    clock->cycles += cycles;
    clock->estimate = clock->anchor + (clock->cycles * clock->cycle_length >> 16);
}

#endif
