/* The instructions of one Go function, on amd64 or arm64, and the ways between them. */
#ifndef RECONSTRUCT_GO_CODE_LISTING_H
#define RECONSTRUCT_GO_CODE_LISTING_H

#include "base/vector.h"
#include "image/go/go_image.h"
#include "image/isa/instruction.h"

struct listed {
    uint64_t address;
    struct instruction instruction;
    /* Indices. `target` is of a direct jump within the function. The jumps to one instruction form
     * a list, from its `first_source` through their `next_source`. */
    uint32_t target, first_source, next_source;
    bool falls_through;
};

#define LISTING_NONE UINT32_MAX

struct go_listing {
    const struct image *image;
    const struct go_function *function;
    bool is_arm;
    VECTOR(struct listed) code;
};

/* Reads up to the function's end, or to the first bytes that are no instruction. */
struct go_listing listing_of(const struct image *image, const struct go_function *function);
void listing_free(struct go_listing *listing);

/* The index of the instruction that holds `address`, or LISTING_NONE. */
uint32_t listing_find(const struct go_listing *listing, uint64_t address);
struct cursor listing_bytes(const struct go_listing *listing, const struct listed *listed);
/* What a direct call calls, or NULL. */
const struct go_function *listing_callee(const struct go_listing *listing,
                                         const struct listed *listed);

#endif
