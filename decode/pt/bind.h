/* Finds the instruction that a packet belongs to, where the packet does not say or, by an erratum,
 * says wrong. Both decoders come here before they tell the follower. */
#ifndef DECODE_PT_BIND_H
#define DECODE_PT_BIND_H

#include "decode/pt/follow.h"

/* A TIP.PGD with no FUP before it. An unknown `target` is 0. */
void bind_disable(struct follower *follower, uint64_t target);
/* A FUP with `source`, and the TIP or TIP.PGD after it. */
void bind_interrupt(struct follower *follower, uint64_t source, uint64_t target, bool disables);
/* The same after a MODE.TSX that tells of an abort. */
void bind_abort(struct follower *follower, uint64_t source, uint64_t target, bool disables);
/* A PIP with no FUP before it. */
void bind_paging(struct follower *follower);
/* The FUP of a PTWRITE or a MODE.Exec. It is only sent while tracing is on, so it can end a gap. */
void bind_position(struct follower *follower, uint64_t address);

/* Whether tracing is off, by the packets that follow a FUP: errata BDM70 and APL12 send one then.
 */
bool bind_is_enabled_next(struct packet_reader reader);
/* The same for the FUP that follows an OVF. */
bool bind_is_stray_resume(const struct follower *follower, struct packet_reader reader);

#endif
