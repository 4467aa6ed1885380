/* Finds the mapping at an address, and remembers the last few. Zeroed memory is ready. */
#ifndef RECONSTRUCT_STACKS_CODE_LOOKUP_H
#define RECONSTRUCT_STACKS_CODE_LOOKUP_H

#include "decode/recording.h"

struct known_code {
    struct mapped_code code;
    int32_t pid;
    uint64_t since, until;
};

struct code_lookup {
    struct known_code recent[4];
    unsigned oldest;
};

/* `time` is the kernel's. The result is zeroed if nothing is there, and valid until the next call.
 */
const struct mapped_code *code_lookup_find(struct code_lookup *lookup,
                                           const struct recording *recording, int32_t pid,
                                           uint64_t address, uint64_t time);

#endif
