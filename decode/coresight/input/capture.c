#include "decode/coresight/input/capture.h"

#include "base/memory.h"
#include "base/text.h"
#include "decode/coresight/frames.h"

#define HALF_SYNC 0x7fff
/* Frames are trusted without a sync after them once there are this many bytes. */
#define UNCHECKED_LIMIT ((size_t)64 * 1024)
#define PROBE_BLOCK 504
#define PROBE_TRAILER 8

static const uint32_t barrier[] = {FRAME_SYNC, FRAME_SYNC, FRAME_SYNC, FRAME_SYNC};

bool capture_unwrap(struct coresight *trace, struct cursor *bytes, size_t offset,
                    struct error *error)
{
    if (!offset || offset >= bytes->left)
        return true;
    struct spool *spool = trace_new_spool(trace);
    return spool_append(spool, bytes->at + offset, bytes->left - offset, error) &&
           spool_append(spool, bytes->at, offset, error) && spool_finish(spool, bytes, error);
}

bool capture_unwrap_at(struct recording *recording, struct cursor *bytes, const char *write_pointer,
                       struct error *error)
{
    uint64_t offset = 0;
    if (write_pointer && (!text_parse_number(write_pointer, &offset) || offset > bytes->left)) {
        error_format(error, "--write-pointer %s is not an offset in the %zu bytes of %s",
                     write_pointer, bytes->left, recording->name);
        error_add_hint(error, "for an ETR, subtract the buffer's address from RWP");
        return error_hint(error, "an ETB's RWP counts words: multiply it by 4");
    }
    return capture_unwrap(recording->coresight, bytes, offset, error);
}

bool capture_strip_probe(struct coresight *trace, struct cursor *bytes, struct error *error)
{
    struct spool *spool = trace_new_spool(trace);
    for (struct cursor rest = *bytes; rest.left; cursor_bytes(&rest, PROBE_TRAILER)) {
        struct cursor block = cursor_take(&rest, LESSER(rest.left, PROBE_BLOCK));
        if (!spool_append(spool, block.at, block.left, error))
            return false;
    }
    return spool_finish(spool, bytes, error);
}

/* The offset of the first sync that is not part of a barrier, or the size of `bytes`. */
static size_t find_port_sync(struct cursor bytes)
{
    for (size_t offset = 0; offset < bytes.left; offset += FRAME_SIZE) {
        const uint8_t *sync = memmem(bytes.at + offset, bytes.left - offset, barrier, 4);
        if (!sync)
            break;
        offset = (size_t)(sync - bytes.at);
        if (offset % FRAME_SIZE || bytes.left - offset < FRAME_SIZE ||
            memcmp(sync, barrier, FRAME_SIZE) != 0)
            return offset;
    }
    return bytes.left;
}

bool capture_has_port_syncs(struct cursor bytes)
{
    return find_port_sync(bytes) < bytes.left;
}

bool capture_strip_port_syncs(struct coresight *trace, struct cursor *bytes, struct error *error)
{
    struct spool *spool = trace_new_spool(trace);
    struct buffer unchecked = {0}; /* since the last sync */
    bool good = true;
    struct cursor rest = cursor_from(*bytes, find_port_sync(*bytes) % FRAME_SIZE);
    while (good && rest.left) {
        struct cursor ahead = rest;
        uint32_t word = cursor_u32(&ahead);
        if (word == FRAME_SYNC) {
            /* A sync within a frame means that the capture has dropped bytes since the last. */
            good = unchecked.size % FRAME_SIZE
                       ? spool_append(spool, barrier, FRAME_SIZE, error)
                       : spool_append(spool, unchecked.bytes, unchecked.size, error);
            unchecked.size = 0;
            rest = ahead;
        } else if (unchecked.size % 2 == 0 && (uint16_t)word == HALF_SYNC) {
            cursor_u16(&rest);
        } else {
            buffer_u8(&unchecked, cursor_u8(&rest));
        }
        if (unchecked.size == UNCHECKED_LIMIT) {
            good = spool_append(spool, unchecked.bytes, unchecked.size, error);
            unchecked.size = 0;
        }
    }
    good = good && spool_append(spool, unchecked.bytes, unchecked.size, error);
    buffer_free(&unchecked);
    return good && spool_finish(spool, bytes, error);
}
