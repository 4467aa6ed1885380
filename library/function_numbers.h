/* Gives a function one number, whichever of several tables it was met in. */
#ifndef LIBRARY_FUNCTION_NUMBERS_H
#define LIBRARY_FUNCTION_NUMBERS_H

#include "base/string_table.h"
#include "image/functions.h"

struct numbered_function {
    struct function function; /* it owns the name */
    uint32_t in_store;        /* its number in the store's table, plus 1; or 0 */
};

/* Zeroed memory is empty. */
struct function_numbers {
    struct string_table keys;
    VECTOR(struct numbered_function) list;
};

/* From one table's numbers. */
struct numbering {
    const struct functions *table;
    VECTOR(uint32_t) numbers; /* plus 1 */
    bool is_store;
};

uint32_t function_numbers_add(struct function_numbers *all, struct numbering *numbering,
                              uint32_t id);
void function_numbers_free(struct function_numbers *all);

static inline uint32_t function_number(struct function_numbers *all, struct numbering *numbering,
                                       uint32_t id)
{
    uint32_t known = id < numbering->numbers.count ? numbering->numbers.items[id] : 0;
    return known ? known - 1 : function_numbers_add(all, numbering, id);
}

#endif
