/* A binary min-heap of nodes that are embedded in their owners. Zeroed memory is empty. */
#ifndef BASE_HEAP_H
#define BASE_HEAP_H

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

struct heap_node {
    uint64_t key, tie; /* compared in this order */
    size_t place;      /* its index plus one; 0 while it is outside */
};

struct heap {
    VECTOR(struct heap_node *) nodes;
};

static inline bool heap_precedes(const struct heap_node *node, const struct heap_node *other)
{
    return node->key != other->key ? node->key < other->key : node->tie < other->tie;
}

/* NULL if it is empty. */
static inline struct heap_node *heap_first(const struct heap *heap)
{
    return heap->nodes.count ? heap->nodes.items[0] : NULL;
}

/* Adds the node, or moves it after its key has changed. */
void heap_place(struct heap *heap, struct heap_node *node);
void heap_remove(struct heap *heap, struct heap_node *node);

#endif
