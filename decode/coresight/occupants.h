/* Says which time slices a piece's flow can be in, for trace that does not name its thread. Linux
 * withholds context IDs from a thread outside the root PID namespace, and some kernels keep none.
 */
#ifndef DECODE_CORESIGHT_OCCUPANTS_H
#define DECODE_CORESIGHT_OCCUPANTS_H

#include "decode/coresight/trace.h"
#include "decode/schedule.h"

/* Start zeroed. */
struct occupants {
    const struct piece *piece; /* that `stamps` are of; set it to NULL to forget them */
    VECTOR(struct entry_stamp) stamps;
    struct piece_reader reader;
};

/* All the slices that can have trace in the piece. */
struct time_slices occupants_of_piece(const struct recording *recording, const struct piece *piece);
/* Those in which flow can have come on, after the timestamp `stamp` and before the next. `stamp` is
 * 0 before the piece's first. */
struct time_slices occupants_after(struct occupants *occupants, const struct recording *recording,
                                   const struct piece *piece, uint64_t stamp);
void occupants_free(struct occupants *occupants);

#endif
