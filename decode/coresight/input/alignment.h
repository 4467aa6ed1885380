/* Follows the alignment of frames through a capture that has no frame syncs, such as one of an SWO
 * pin, whose UART can drop a byte. */
#ifndef DECODE_CORESIGHT_INPUT_ALIGNMENT_H
#define DECODE_CORESIGHT_INPUT_ALIGNMENT_H

#include "decode/coresight/frames.h"

struct alignment_clues {
    bool is_known[TRACE_IDS]; /* IDs that the capture is known to hold */
    /* How well `frames` decode; more is better. It settles what the frames alone do not. */
    double (*judge)(void *context, struct cursor frames);
    void *context;
};

/* Parts of a capture that each start with a frame. Trace is missing between them. */
struct stretch_list {
    VECTOR(struct cursor) stretches;
};

/* How unlike a formatter's the first frames are: 0 if they have a few IDs, and zeros as padding. */
unsigned alignment_count_flaws(struct cursor frames);
/* Marks `source` as known, and the IDs that take turns with it in the first frames. Frames that
 * have lost their alignment hardly ever change to `source`, so they add nothing. */
void alignment_know_neighbours(struct alignment_clues *clues, struct cursor frames, uint8_t source);

/* `offset` is where a frame would start if the capture had dropped nothing. */
void alignment_follow(struct cursor capture, size_t offset, struct alignment_clues *clues,
                      struct stretch_list *list);

#endif
