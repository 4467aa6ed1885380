/* Numbers every function that a run meets. Safe from several threads, so the numbers follow the
 * thread count: no output may depend on them. */
#ifndef IMAGE_FUNCTIONS_H
#define IMAGE_FUNCTIONS_H

#include "image/symbols/symbols.h"

enum function_flag {
    FUNCTION_UNNAMED = 1,   /* code with no symbol, named by its file and address */
    FUNCTION_SYNTHETIC = 2, /* not code: "[syscall]", or a name taken from a Go trace */
    FUNCTION_WRAPPER = 4,
    FUNCTION_UNBOUNDED = 8, /* no symbol says where it starts or ends */
};

struct function {
    const char *name;          /* readable; any bytes */
    const struct image *image; /* NULL if synthetic */
    uint64_t address;          /* link address of the entry */
    unsigned flags;
};

/* Such as "[syscall]" or "[IRQ 8]". */
static inline bool function_is_exception(const struct function *function)
{
    return function->flags & FUNCTION_SYNTHETIC && function->name[0] == '[';
}

/* Function 0 is "[unknown]". */
struct functions *functions_new(void);
void functions_free(struct functions *functions);

/* The function of `symbol`, or of its owner. */
uint32_t functions_of_symbol(struct functions *functions, const struct image *image,
                             const struct symbol *symbol);
/* The function that starts at `address`, where no symbol is. */
uint32_t functions_of_address(struct functions *functions, const struct image *image,
                              uint64_t address);
/* A function that is only a name. */
uint32_t functions_of_name(struct functions *functions, const char *name);
/* Adds a copy of a function of another table, which gets the next number. */
void functions_restore(struct functions *functions, const struct function *function);

/* The result lives as long as the table. */
const struct function *functions_get(const struct functions *functions, uint32_t id);
uint32_t functions_count(const struct functions *functions);

#endif
