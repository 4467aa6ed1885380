#include "base/vector.h"

#include "base/memory.h"

void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t doubled = *capacity ? *capacity * 2 : 4;
    *capacity = GREATER(doubled, wanted);
    return xreallocarray(items, *capacity, item_size);
}
