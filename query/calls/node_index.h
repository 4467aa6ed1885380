/* Finds the nodes of a tree by a hash of their keys. The nodes hold the keys, so it takes a third
 * of the memory of a map, which in a tree of millions is much of the whole. Zeroed memory is empty.
 */
#ifndef QUERY_CALLS_NODE_INDEX_H
#define QUERY_CALLS_NODE_INDEX_H

#include <stddef.h>
#include <stdint.h>

struct node_slot {
    uint32_t hash, node; /* node 0 is a free slot */
};

struct node_index {
    struct node_slot *slots;
    size_t capacity, count;
};

struct node_search {
    uint32_t hash;
    size_t at;
};

static inline struct node_search node_search_for(uint64_t key, uint64_t subkey)
{
    uint32_t hash = (uint32_t)(((key ^ key >> 29) * 0x9e3779b97f4a7c15u +
                                (subkey ^ subkey >> 31) * 0xd6e8feb86659fd93u) >>
                               32);
    return (struct node_search){hash, hash};
}

/* The next node that may have the key, or 0. */
static inline uint32_t node_index_next(const struct node_index *index, struct node_search *search)
{
    while (index->capacity) {
        struct node_slot slot = index->slots[search->at++ & (index->capacity - 1)];
        if (!slot.node || slot.hash == search->hash)
            return slot.node;
    }
    return 0;
}

void node_index_add(struct node_index *index, struct node_search search, uint32_t node);
void node_index_free(struct node_index *index);

#endif
