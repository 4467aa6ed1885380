/* The two ways to decode the packets between one PSB group and the next. They give equal events. */
#ifndef DECODE_PT_SEGMENT_H
#define DECODE_PT_SEGMENT_H

#include "decode/pt/transition_cache.h"

/* `reader` stands after the group's PSBEND. Both
 * leave it at the next PSB or at the end, and return true; or return false at damage. */
bool pt_decode_tuned(struct follower *follower, struct transition_cache *cache,
                     struct packet_reader *reader);
/* libipt's query layer reads the packets here, from the PSB at `psb`. */
bool pt_decode_reference(struct follower *follower, const uint8_t *psb,
                         struct packet_reader *reader);

#endif
