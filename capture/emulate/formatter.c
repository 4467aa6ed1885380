#include "capture/emulate/formatter.h"

/* An even byte of a frame is an ID if its low bit is set. The last byte holds the low bits of even
 * data bytes; for an ID, that bit delays it by a byte. ID 0 pads the end. */
void formatter_put_frame(struct buffer *out, uint8_t id, struct cursor *packets)
{
    enum {
        FRAME_SIZE = 16,
        LAST = FRAME_SIZE - 1,
        NULL_ID = 0x01
    };
    uint8_t frame[FRAME_SIZE] = {0};
    for (unsigned at = 0; at < LAST; at += 2) {
        unsigned flag = 0;
        if (at == 0 && id) {
            frame[at] = (uint8_t)(id << 1 | 1);
        } else if (!packets->left || (packets->left == 1 && at + 1 < LAST)) {
            frame[at] = NULL_ID;
            flag = (unsigned)packets->left;
        } else {
            uint8_t byte = cursor_u8(packets);
            frame[at] = byte & 0xfe;
            flag = byte & 1;
        }
        frame[LAST] |= (uint8_t)(flag << at / 2);
        if (at + 1 < LAST && packets->left)
            frame[at + 1] = cursor_u8(packets);
    }
    buffer_append(out, frame, sizeof frame);
}

void formatter_put_all(struct buffer *out, uint8_t id, struct buffer *packets)
{
    enum {
        FRAMES_PER_ID = 8
    };
    struct cursor rest = cursor_of(packets->bytes, packets->size);
    for (size_t frames = 0; rest.left; frames++)
        formatter_put_frame(out, frames % FRAMES_PER_ID ? 0 : id, &rest);
    packets->size = 0;
}
