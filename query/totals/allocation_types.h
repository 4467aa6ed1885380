/* What an allocation site allocates, from the runtime function that it calls and the constants that
 * it passes. */
#ifndef QUERY_TOTALS_ALLOCATION_TYPES_H
#define QUERY_TOTALS_ALLOCATION_TYPES_H

#include "base/buffer.h"
#include "reconstruct/go/code/listing.h"
#include "reconstruct/store/allocation_sites.h"

#define SIZE_UNKNOWN UINT64_MAX

/* Zeroed memory is ready. It is quickest for sites that come by function. */
struct type_reader {
    struct go_listing listing;
    struct buffer name;
};

struct allocated_type {
    const char *name; /* valid until the reader's next use */
    uint64_t size;    /* as asked for, before the allocator rounds it up; or SIZE_UNKNOWN */
};

struct allocated_type type_reader_read(struct type_reader *reader,
                                       const struct functions *functions,
                                       const struct allocation_site *site);
void type_reader_free(struct type_reader *reader);

#endif
