#include "reconstruct/store/stack_table.h"

#include "base/memory.h"

static uint64_t key_of(const struct stack_node *node)
{
    return (uint64_t)node->caller << 32 | node->function;
}

static uint64_t position_of(const struct stack_node *node)
{
    return node->address ^ ((uint64_t)node->file << 32 | node->line);
}

uint32_t stack_table_intern(struct stack_table *table, struct stack_node node)
{
    /* A table that was read from an index has only its nodes. */
    for (const struct stack_node *known; table->ids.count < table->nodes.count;) {
        known = &table->nodes.items[table->ids.count];
        map_set(&table->ids, key_of(known), position_of(known), table->ids.count + 1);
    }
    uint32_t stack = (uint32_t)map_get(&table->ids, key_of(&node), position_of(&node));
    if (stack)
        return stack;
    vector_push(&table->nodes, node);
    map_set(&table->ids, key_of(&node), position_of(&node), table->nodes.count);
    return (uint32_t)table->nodes.count;
}

size_t stack_table_frames(const struct stack_table *table, uint32_t stack,
                          const struct functions *functions, const struct string_table *strings,
                          struct source_frame *frames, size_t capacity)
{
    size_t count = 0;
    for (; stack && count < capacity; stack = stack_table_node(table, stack)->caller) {
        const struct stack_node *node = stack_table_node(table, stack);
        const struct function *function = functions_get(functions, node->function);
        struct source_frame inlined[64];
        size_t depth = 0;
        if (function->image) {
            /* A return address can belong to the next line, or to the next function. */
            uint64_t address = node->address && node->address != function->address
                                   ? node->address - 1
                                   : function->address;
            depth = source_frames_at(function->image, address, inlined, COUNT_OF(inlined));
        }
        /* A wrapper that has its target inlined goes by the target's name. */
        if (depth && !node->address && !(function->flags & FUNCTION_WRAPPER) &&
            inlined[depth - 1].is_wrapper)
            depth = 0;
        if (!depth)
            inlined[depth++] =
                (struct source_frame){function->name, string_table_text(strings, node->file),
                                      node->line, .is_wrapper = function->flags & FUNCTION_WRAPPER};
        for (size_t i = 0; i < depth && count < capacity; i++)
            if (!inlined[i].is_wrapper)
                frames[count++] = inlined[i];
    }
    return count;
}

void stack_table_free(struct stack_table *table)
{
    vector_free(&table->nodes);
    map_free(&table->ids);
}
