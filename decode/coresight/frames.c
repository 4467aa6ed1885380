#include "decode/coresight/frames.h"

/* The last byte of a frame holds the low bits of its even bytes. */
static uint64_t spread_low_bits(unsigned four_bits)
{
    return four_bits * UINT64_C(0x0000200040008001) & EVEN_BYTES_LOW_BIT;
}

static void give(struct buffer *source, uint8_t byte)
{
    if (source)
        buffer_u8(source, byte);
}

/* An even byte with its low bit set changes the ID. Its flag delays that by one byte. */
static void split_mixed_frame(const uint8_t *frame, uint8_t *id, struct buffer *const sources[])
{
    for (size_t pair = 0; pair < FRAME_SIZE / 2; pair++) {
        uint8_t even = frame[2 * pair], flag = frame[FRAME_SIZE - 1] >> pair & 1, owner = *id;
        if (even & 1) {
            *id = even >> 1;
            owner = flag ? owner : *id;
        } else {
            give(sources[owner], even | flag);
        }
        if (pair < FRAME_SIZE / 2 - 1)
            give(sources[owner], frame[2 * pair + 1]);
    }
}

void frames_split(struct cursor frames, uint8_t *id, struct buffer *const sources[TRACE_IDS])
{
    const uint8_t *frame;
    while ((frame = cursor_bytes(&frames, FRAME_SIZE))) {
        uint64_t halves[2];
        memcpy(halves, frame, sizeof halves);
        struct buffer *source = sources[*id];
        if (frame_changes_id(frame)) {
            split_mixed_frame(frame, id, sources);
        } else if (source) {
            halves[0] |= spread_low_bits(frame[FRAME_SIZE - 1] & 15);
            halves[1] |= spread_low_bits(frame[FRAME_SIZE - 1] >> 4);
            memcpy(buffer_room(source, FRAME_SIZE), halves, FRAME_SIZE);
            source->size += FRAME_SIZE - 1;
        }
    }
}

size_t frames_find_barrier(struct cursor frames)
{
    static const uint32_t barrier[] = {FRAME_SYNC, FRAME_SYNC, FRAME_SYNC, FRAME_SYNC};
    for (size_t offset = 0; offset + FRAME_SIZE <= frames.left; offset += FRAME_SIZE)
        if (memcmp(frames.at + offset, barrier, FRAME_SIZE) == 0)
            return offset;
    return frames.left;
}
