/* One worker's count of the straight runs of instructions in the spans that it decodes. */
#ifndef QUERY_CODE_BLOCK_TALLY_H
#define QUERY_CODE_BLOCK_TALLY_H

#include "query/stretches.h"

/* A block; or part of one, where an interrupt or the edge of a span cut it. */
struct tallied_block {
    uint64_t count, not_taken;
    uint64_t cut_short; /* of `count`: the times that its last instruction was no branch */
    uint64_t start;     /* as the process saw it */
    uint32_t instructions;
    uint32_t epoch;
    uint32_t last, size;       /* the offset and size of its branch; 0 until one is seen */
    const struct image *image; /* NULL if the code is missing */
    uint64_t bias;
};

struct tallied_call {
    uint64_t count;
    uint32_t block;
    const struct image *image;
    uint64_t callee; /* a link address */
};

/* Zeroed memory is empty. */
struct block_tally {
    VECTOR(struct tallied_block) blocks;
    VECTOR(struct tallied_call) calls;
    struct map block_places, call_places, epochs; /* an index, plus 1 */
    uint32_t recent[1 << 15];                     /* blocks, by a hash of their start */
};

/* `spans` must watch all code. `finder` is NULL if the query has no filter. */
void block_tally_add_span(struct block_tally *tally, const struct query *query, struct spans *spans,
                          unsigned worker, size_t span, const struct stretch_finder *finder);
void block_tally_free(struct block_tally *tally);

#endif
