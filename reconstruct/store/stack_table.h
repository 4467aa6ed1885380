/* Interned call stacks: a stack is its innermost frame on top of a shorter stack. Stack 0 is empty.
 * Zeroed memory is an empty table. */
#ifndef RECONSTRUCT_STORE_STACK_TABLE_H
#define RECONSTRUCT_STORE_STACK_TABLE_H

#include "base/map.h"
#include "base/string_table.h"
#include "base/vector.h"
#include "image/functions.h"
#include "image/source.h"

struct stack_node {
    uint32_t caller; /* a stack */
    uint32_t function;
    uint64_t address;    /* link address that the frame will resume at; 0 if unknown */
    uint32_t file, line; /* a string and a line, for a function with no image */
};

struct stack_table {
    VECTOR(struct stack_node) nodes; /* stack N is at N - 1 */
    struct map ids;
};

uint32_t stack_table_intern(struct stack_table *table, struct stack_node node);

static inline const struct stack_node *stack_table_node(const struct stack_table *table,
                                                        uint32_t stack)
{
    return &table->nodes.items[stack - 1];
}

/* Fills `frames` with the stack as Go prints one: innermost first, inlined calls spelled out, and
 * no wrappers. Returns how many. */
size_t stack_table_frames(const struct stack_table *table, uint32_t stack,
                          const struct functions *functions, const struct string_table *strings,
                          struct source_frame *frames, size_t capacity);

void stack_table_free(struct stack_table *table);

#endif
