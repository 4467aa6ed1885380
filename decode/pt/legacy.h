/* libipt 2.0 knows no event tracing, triggers or PEBS blocks, and loses its place at some power
 * events. None of these says where flow went, so the reference decoder reads a copy without them.
 */
#ifndef DECODE_PT_LEGACY_H
#define DECODE_PT_LEGACY_H

#include "base/buffer.h"
#include "decode/pt/packet.h"

/* Appends the reader's bytes to `copy`, with such packets made padding. One that takes the next FUP
 * becomes an EXSTOP that takes it. No packet moves. */
void pt_copy_as_legacy(struct packet_reader reader, struct buffer *copy);

#endif
