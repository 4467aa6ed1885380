/* The hot loop. It takes packets whose effect is in the cache of runs, and stops at any other. */
#ifndef DECODE_PT_SPRINT_H
#define DECODE_PT_SPRINT_H

#include "decode/pt/runs.h"

/* Both return the bits of the last TNT that are left unsettled, under a leading 1. */

/* Reads short TNT, CYC, PAD and the TIP packets. No FUP may be waiting or expected. */
unsigned sprint_through_packets(struct follower *follower, struct runs *runs,
                                struct packet_reader *reader);
/* `bits` is 1 to 6 of them. */
unsigned sprint_through_bits(struct follower *follower, struct runs *runs, unsigned bits);

#endif
