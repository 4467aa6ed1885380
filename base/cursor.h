/* Bounds-checked reading of untrusted little-endian bytes. A read past the end gives zero and sets
 * `overrun`, which stays set: read a whole structure, then check once. */
#ifndef BASE_CURSOR_H
#define BASE_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool overrun;
};

static inline struct cursor cursor_of(const void *bytes, size_t size)
{
    return (struct cursor){bytes, size, false};
}

/* Steps over `size` bytes and returns them, or NULL if there are fewer. */
static inline const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t size)
{
    if (size > cursor->left || !cursor->at) {
        cursor->overrun |= size > 0;
        cursor->left = 0;
        return NULL;
    }
    const uint8_t *bytes = cursor->at;
    cursor->at += size;
    cursor->left -= size;
    return bytes;
}

/* Steps over `size` bytes and returns a cursor on them. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    const uint8_t *bytes = cursor_bytes(cursor, size);
    return (struct cursor){bytes, bytes ? size : 0, cursor->overrun};
}

/* A cursor on all that follows `offset`. */
static inline struct cursor cursor_from(struct cursor cursor, uint64_t offset)
{
    cursor_bytes(&cursor, offset);
    return cursor;
}

/* A cursor on `size` bytes at `offset`. */
static inline struct cursor cursor_slice(struct cursor cursor, uint64_t offset, uint64_t size)
{
    cursor_bytes(&cursor, offset);
    return cursor_take(&cursor, size);
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    /* A copy of fixed size needs no call. */
    bool has_word = !__builtin_constant_p(size) && size && cursor->left >= sizeof value;
    const uint8_t *bytes = cursor_bytes(cursor, size);
    if (bytes && has_word) {
        memcpy(&value, bytes, sizeof value);
        return value & UINT64_MAX >> (64 - 8 * size);
    }
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_number(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_number(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_number(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_number(cursor, 8);
}

/* Unsigned LEB128. More than ten bytes is an overrun. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 70; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
    cursor->overrun = true;
    return 0;
}

/* Steps over a NUL-terminated string. Gives "" if it has no end. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const uint8_t *end = cursor->at ? memchr(cursor->at, 0, cursor->left) : NULL;
    const uint8_t *text = cursor_bytes(cursor, end ? (uint64_t)(end - cursor->at) + 1 : UINT64_MAX);
    return text ? (const char *)text : "";
}

#endif
