/* Spells out the calls of a FOLDED event as the frames that the stack builder would have logged.
 * Zeroed memory is ready. */
#ifndef QUERY_FOLDED_FOLDED_FRAMES_H
#define QUERY_FOLDED_FOLDED_FRAMES_H

#include "query/folded/folded_calls.h"

struct folded_frames {
    VECTOR(struct timeline_event) leaves; /* of the open calls */
};

/* It applies no view. `found` must have details. */
void folded_frames_play(struct folded_frames *frames, const uint8_t *traits,
                        const struct timeline_event *folded, const struct found_calls *found,
                        struct timeline_sink *sink);

#endif
