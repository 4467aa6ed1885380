/* A view's allocations, by type, and for each type by source line. */
#ifndef QUERY_TOTALS_ALLOCATIONS_H
#define QUERY_TOTALS_ALLOCATIONS_H

#include "query/totals/allocation_types.h"
#include "reconstruct/store/store.h"

struct allocation_row {
    const char *type;
    struct source_frame place; /* of a line */
    uint64_t count;
    uint64_t bytes;      /* SIZE_UNKNOWN unless every size is known */
    size_t first, lines; /* of a type: its rows in `lines` */
};

/* Each list has the most frequent first. */
struct allocations {
    VECTOR(struct allocation_row) types, lines;
    uint64_t count;
    struct string_table names;
};

void allocations_make(struct allocations *allocations, const struct timeline *timeline,
                      const struct allocation_sites *sites);
void allocations_free(struct allocations *allocations);

#endif
