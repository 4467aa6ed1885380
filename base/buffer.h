/* Growable bytes for building output. Numbers are little-endian. Zeroed memory is empty. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include "base/error.h"
#include "base/vector.h"

#include <stdint.h>
#include <string.h>

struct buffer {
    uint8_t *bytes;
    size_t size, capacity;
};

/* Returns room for `size` more bytes. The caller adds what it used to `buffer->size`. */
static inline uint8_t *buffer_room(struct buffer *buffer, size_t size)
{
    if (!buffer->bytes || size > buffer->capacity - buffer->size)
        buffer->bytes = vector_grow(buffer->bytes, &buffer->capacity, buffer->size + size, 1);
    return buffer->bytes + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_room(buffer, size), bytes, size);
    buffer->size += size;
}

static inline void buffer_u8(struct buffer *buffer, uint8_t value)
{
    buffer_append(buffer, &value, sizeof value);
}

static inline void buffer_u16(struct buffer *buffer, uint16_t value)
{
    buffer_append(buffer, &value, sizeof value);
}

static inline void buffer_u32(struct buffer *buffer, uint32_t value)
{
    buffer_append(buffer, &value, sizeof value);
}

static inline void buffer_u64(struct buffer *buffer, uint64_t value)
{
    buffer_append(buffer, &value, sizeof value);
}

/* Unsigned LEB128, as in protobuf and Go traces. */
static inline void buffer_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t *at = buffer_room(buffer, 10);
    for (; value > 0x7f; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    buffer->size = (size_t)(at - buffer->bytes);
}

/* Appends `text` without its NUL. */
static inline void buffer_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_zeros(struct buffer *buffer, size_t count);
/* Pads with zeros to a multiple of `alignment`. */
void buffer_align(struct buffer *buffer, size_t alignment);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* The contents as a C string, valid until the next change. */
char *buffer_string(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#endif
