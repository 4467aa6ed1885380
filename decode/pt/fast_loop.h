/* The hot loop. It takes packets whose effect is in the transition cache, and stops at any other.
 */
#ifndef DECODE_PT_FAST_LOOP_H
#define DECODE_PT_FAST_LOOP_H

#include "decode/pt/transition_cache.h"

/* Both return the bits of the last TNT that are left unsettled, under a leading 1. */

/* Reads short TNT, CYC, PAD and the TIP packets. No FUP may be waiting or expected. */
unsigned fast_loop_take_packets(struct follower *follower, struct transition_cache *cache,
                                struct packet_reader *reader);
/* `bits` is 1 to 6 of them. */
unsigned fast_loop_take_bits(struct follower *follower, struct transition_cache *cache,
                             unsigned bits);

#endif
