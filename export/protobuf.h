/* Appends fields in the protocol buffer wire format. */
#ifndef EXPORT_PROTOBUF_H
#define EXPORT_PROTOBUF_H

#include "base/buffer.h"

enum protobuf_wire_type {
    PROTOBUF_VARINT,
    PROTOBUF_FIXED64,
    PROTOBUF_BYTES,
};

static inline void protobuf_number(struct buffer *out, unsigned field, uint64_t value)
{
    buffer_varint(out, field << 3 | PROTOBUF_VARINT);
    buffer_varint(out, value);
}

static inline void protobuf_fixed64(struct buffer *out, unsigned field, uint64_t value)
{
    buffer_varint(out, field << 3 | PROTOBUF_FIXED64);
    buffer_u64(out, value);
}

static inline void protobuf_bytes(struct buffer *out, unsigned field, const void *bytes,
                                  size_t size)
{
    buffer_varint(out, field << 3 | PROTOBUF_BYTES);
    buffer_varint(out, size);
    buffer_append(out, bytes, size);
}

static inline void protobuf_text(struct buffer *out, unsigned field, const char *text)
{
    protobuf_bytes(out, field, text, strlen(text));
}

/* Opens a nested message or a packed list. Pass the result to protobuf_end. */
static inline size_t protobuf_begin(struct buffer *out, unsigned field)
{
    buffer_varint(out, field << 3 | PROTOBUF_BYTES);
    buffer_u8(out, 0);
    return out->size;
}

static inline void protobuf_end(struct buffer *out, size_t start)
{
    size_t size = out->size - start, more = 0;
    for (size_t rest = size >> 7; rest; rest >>= 7)
        more++;
    if (more) {
        buffer_room(out, more);
        memmove(out->bytes + start + more, out->bytes + start, size);
        out->size += more;
    }
    uint8_t *length = out->bytes + start - 1;
    for (; size > 0x7f; size >>= 7)
        *length++ = (uint8_t)(size | 0x80);
    *length = (uint8_t)size;
}

#endif
