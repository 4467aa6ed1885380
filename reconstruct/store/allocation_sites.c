#include "reconstruct/store/allocation_sites.h"

size_t allocation_sites_add(struct allocation_sites *sites, struct allocation_site site)
{
    if (!site.function)
        site = (struct allocation_site){.count = site.count};
    uint64_t call = (uint64_t)site.function << 32 | site.callee;
    size_t place = map_get(&sites->places, call, site.address);
    if (place) {
        sites->sites.items[place - 1].count += site.count;
        return place - 1;
    }
    vector_push(&sites->sites, site);
    map_set(&sites->places, call, site.address, sites->sites.count);
    return sites->sites.count - 1;
}

void allocation_sites_free(struct allocation_sites *sites)
{
    vector_free(&sites->sites);
    map_free(&sites->places);
}
