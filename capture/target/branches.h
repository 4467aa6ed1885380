/* The branches in a function's code, its cold parts included. */
#ifndef CAPTURE_TARGET_BRANCHES_H
#define CAPTURE_TARGET_BRANCHES_H

#include "base/vector.h"
#include "image/isa/instruction.h"
#include "image/symbols/symbols.h"

struct function_branch {
    uint64_t address;
    struct instruction instruction;
};

struct function_branches {
    VECTOR(struct function_branch) list; /* from its entry on */
};

/* Returns false if some of the function cannot be decoded. The caller frees `list` even then. */
bool function_branches_find(struct function_branches *branches, const struct image *image,
                            const struct symbol *function);

#endif
