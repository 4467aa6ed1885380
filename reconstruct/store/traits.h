/* What a function is to Go's runtime, which decides whether people see its frames. Zeroed memory is
 * an empty table. */
#ifndef RECONSTRUCT_STORE_TRAITS_H
#define RECONSTRUCT_STORE_TRAITS_H

#include "base/vector.h"
#include "image/functions.h"

enum function_trait {
    TRAIT_KNOWN = 1,
    TRAIT_PLUMBING = 2,   /* a wrapper or a trampoline, shown only with the runtime */
    TRAIT_GO = 4,         /* on a thread's own stack, it and all above it are the scheduler */
    TRAIT_TRAMPOLINE = 8, /* it only switches stacks, and Go's own stacks leave it out */
    TRAIT_MAY_BE_SCHEDULER = 16, /* some call of it may be part of the scheduler */
    TRAIT_UNWANTED = 32,         /* for a query to set, in its own copy */
    TRAIT_ALLOCATOR = 64, /* a call of it is an allocation, unless another allocator made it */
    TRAIT_RUNTIME = 128,  /* what it allocates counts as its caller's */
};

struct traits {
    VECTOR(uint8_t) by_function;
    const struct image *last_image;
    bool last_has_scheduler;
};

/* Those last two. It keeps no state, so workers can ask. */
unsigned traits_of_allocation(const struct function *function);
unsigned traits_learn(struct traits *traits, const struct functions *functions, uint32_t id);

static inline unsigned traits_of(struct traits *traits, const struct functions *functions,
                                 uint32_t id)
{
    return id < traits->by_function.count && traits->by_function.items[id] & TRAIT_KNOWN
               ? traits->by_function.items[id]
               : traits_learn(traits, functions, id);
}

static inline void traits_add(struct traits *traits, uint32_t id, enum function_trait trait)
{
    vector_cover(&traits->by_function, id);
    traits->by_function.items[id] |= (uint8_t)trait;
}

/* Learns those of every function. */
void traits_complete(struct traits *traits, const struct functions *functions);

#endif
