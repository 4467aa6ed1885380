/* Counts Go's allocations by the call that led to each: the innermost one that the program made
 * into the runtime. Zeroed memory is empty. */
#ifndef RECONSTRUCT_STORE_ALLOCATION_SITES_H
#define RECONSTRUCT_STORE_ALLOCATION_SITES_H

#include "base/map.h"
#include "reconstruct/store/traits.h"

/* The runtime's own allocations have a site with no function. */
struct allocation_site {
    uint32_t function, callee;
    uint64_t address; /* that the call returns to; a link address once it is counted, or 0 */
    uint64_t count;
};

struct allocation_sites {
    VECTOR(struct allocation_site) sites;
    struct map places;
};

/* Give it the real frames of a stack, from the allocator outwards, until it returns true. */
static inline bool allocation_site_step(struct allocation_site *site, uint32_t function,
                                        unsigned traits, uint64_t return_address)
{
    if (!(traits & TRAIT_RUNTIME)) {
        site->function = function;
        return true;
    }
    site->callee = function;
    site->address = return_address;
    return false;
}

/* Returns the site's place in `sites`. */
size_t allocation_sites_add(struct allocation_sites *sites, struct allocation_site site);
void allocation_sites_free(struct allocation_sites *sites);

#endif
