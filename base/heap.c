#include "base/heap.h"

static void put(struct heap *heap, size_t place, struct heap_node *node)
{
    heap->nodes.items[place - 1] = node;
    node->place = place;
}

void heap_place(struct heap *heap, struct heap_node *node)
{
    if (!node->place) {
        vector_push(&heap->nodes, node);
        node->place = heap->nodes.count;
    }
    struct heap_node **nodes = heap->nodes.items;
    size_t place = node->place;
    for (; place > 1 && heap_precedes(node, nodes[place / 2 - 1]); place /= 2)
        put(heap, place, nodes[place / 2 - 1]);
    for (size_t child; (child = place * 2) <= heap->nodes.count; place = child) {
        child += child < heap->nodes.count && heap_precedes(nodes[child], nodes[child - 1]);
        if (!heap_precedes(nodes[child - 1], node))
            break;
        put(heap, place, nodes[child - 1]);
    }
    put(heap, place, node);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    struct heap_node *last = heap->nodes.items[--heap->nodes.count];
    if (last != node) {
        last->place = node->place;
        heap_place(heap, last);
    }
    node->place = 0;
}
