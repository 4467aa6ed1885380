/* CoreSight's formatter, which interleaves sources in 16-byte frames. This is on the tuned path,
 * and must start in the middle of a buffer, which OpenCSD's deformatter cannot. */
#ifndef DECODE_CORESIGHT_FRAMES_H
#define DECODE_CORESIGHT_FRAMES_H

#include "base/buffer.h"
#include "base/cursor.h"
#include "decode/coresight/unit.h"

#define FRAME_SIZE 16
/* Between the frames of a trace port. Four in a row mark lost trace in a memory buffer. */
#define FRAME_SYNC UINT32_C(0x7fffffff)
#define EVEN_BYTES_LOW_BIT UINT64_C(0x0001000100010001)

static inline bool frame_changes_id(const uint8_t *frame)
{
    uint64_t halves[2];
    memcpy(halves, frame, sizeof halves);
    return (halves[0] | halves[1]) & EVEN_BYTES_LOW_BIT;
}

/* Appends the bytes of each trace ID to its buffer in `sources`, unless that is NULL. `id` is the
 * current ID, before and after; it starts as 0, which is no source. A partial frame is ignored. */
void frames_split(struct cursor frames, uint8_t *id, struct buffer *const sources[TRACE_IDS]);

/* The offset of the first frame that is four syncs, or the size of `frames`. */
size_t frames_find_barrier(struct cursor frames);

#endif
