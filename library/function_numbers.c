#include "library/function_numbers.h"

#include "base/memory.h"

#include <inttypes.h>

uint32_t function_numbers_add(struct function_numbers *all, struct numbering *numbering,
                              uint32_t id)
{
    struct function function = *functions_get(numbering->table, id);
    char *key = xasprintf("%p,%" PRIx64 " %s", (const void *)function.image, function.address,
                          function.name);
    uint32_t number = string_table_intern(&all->keys, key) - 1;
    free(key);
    function.name = strchr(string_table_text(&all->keys, number + 1), ' ') + 1;
    if (number == all->list.count)
        vector_push(&all->list, (struct numbered_function){.function = function});
    if (numbering->is_store)
        all->list.items[number].in_store = id + 1;
    vector_cover(&numbering->numbers, id);
    numbering->numbers.items[id] = number + 1;
    return number;
}

void function_numbers_free(struct function_numbers *all)
{
    string_table_free(&all->keys);
    vector_free(&all->list);
}
