#include "query/calls/node_index.h"

#include "base/memory.h"

static void place(struct node_index *index, struct node_slot slot)
{
    size_t mask = index->capacity - 1, at = slot.hash & mask;
    while (index->slots[at].node)
        at = (at + 1) & mask;
    index->slots[at] = slot;
}

void node_index_add(struct node_index *index, struct node_search search, uint32_t node)
{
    if (++index->count > index->capacity / 4 * 3) {
        struct node_index old = *index;
        index->capacity = GREATER(2 * old.capacity, 64);
        index->slots = xcalloc(index->capacity, sizeof *index->slots);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.slots[i].node)
                place(index, old.slots[i]);
        free(old.slots);
    }
    place(index, (struct node_slot){search.hash, node});
}

void node_index_free(struct node_index *index)
{
    free(index->slots);
    *index = (struct node_index){0};
}
