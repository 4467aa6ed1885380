/* A growable array of any type. Zeroed memory is an empty vector. */
#ifndef BASE_VECTOR_H
#define BASE_VECTOR_H

#include <stddef.h>
#include <stdlib.h>

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `wanted` items in all. Pointers to items do not survive growth. */
#define vector_reserve(vector, wanted)                                                             \
    ((void)(((wanted) > (vector)->capacity || !(vector)->items) &&                                 \
            ((vector)->items = vector_grow((vector)->items, &(vector)->capacity, wanted,           \
                                           sizeof *(vector)->items))))

#define vector_push(vector, ...)                                                                   \
    do {                                                                                           \
        __typeof__(*(vector)->items) pushed_ = (__VA_ARGS__);                                      \
        vector_reserve(vector, (vector)->count + 1);                                               \
        (vector)->items[(vector)->count++] = pushed_;                                              \
    } while (0)

/* Lengthens the vector with zeroed items until `index` is one of them. */
#define vector_cover(vector, index)                                                                \
    do {                                                                                           \
        size_t wanted_ = (size_t)(index) + 1;                                                      \
        if (wanted_ > (vector)->count || !(vector)->items) {                                       \
            vector_reserve(vector, wanted_);                                                       \
            __builtin_memset((vector)->items + (vector)->count, 0,                                 \
                             (wanted_ - (vector)->count) * sizeof *(vector)->items);               \
            (vector)->count = wanted_;                                                             \
        }                                                                                          \
    } while (0)

/* Removes one item and keeps the order of the rest. */
#define vector_remove(vector, index)                                                               \
    do {                                                                                           \
        size_t removed_ = (index);                                                                 \
        __builtin_memmove((vector)->items + removed_, (vector)->items + removed_ + 1,              \
                          (--(vector)->count - removed_) * sizeof *(vector)->items);               \
    } while (0)

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

#define vector_sort(vector, compare)                                                               \
    ((vector)->count ? qsort((vector)->items, (vector)->count, sizeof *(vector)->items, compare)   \
                     : (void)0)

#define vector_free(vector)                                                                        \
    (free((vector)->items), (vector)->items = NULL,                                                \
     (void)((vector)->count = (vector)->capacity = 0))

/* Declares `item` as a pointer to each item in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define VECTOR_EACH(item, vector)                                                                  \
    for (__typeof__(*(vector)->items) *item = (vector)->items;                                     \
         item && item < (vector)->items + (vector)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));

#endif
