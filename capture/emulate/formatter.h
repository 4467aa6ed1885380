/* CoreSight's formatter, which puts the bytes of each source into frames (Arm IHI 0029). */
#ifndef CAPTURE_EMULATE_FORMATTER_H
#define CAPTURE_EMULATE_FORMATTER_H

#include "base/buffer.h"
#include "base/cursor.h"

/* Appends one frame, with as much of `packets` as fits. With `id` 0, the frame names no source. */
void formatter_put_frame(struct buffer *out, uint8_t id, struct cursor *packets);
/* Appends frames with all of `packets`, and empties that. */
void formatter_put_all(struct buffer *out, uint8_t id, struct buffer *packets);

#endif
