/* Binary search in a vector that is sorted by one 64-bit field. */
#ifndef BASE_SORTED_H
#define BASE_SORTED_H

#include <stddef.h>
#include <stdint.h>

static inline size_t sorted_count(const void *items, size_t count, size_t item_size,
                                  size_t field_offset, uint64_t limit)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (*(const uint64_t *)((const char *)items + middle * item_size + field_offset) <= limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* How many items have a `field` of at most `limit`. */
#define COUNT_UP_TO(vector, field, limit)                                                          \
    sorted_count((vector)->items, (vector)->count, sizeof *(vector)->items,                        \
                 offsetof(__typeof__(*(vector)->items), field), limit)

#endif
