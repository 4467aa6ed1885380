/* A cache of where a few TNT bits lead from a block, and of the events on the way. */
#ifndef DECODE_PT_RUNS_H
#define DECODE_PT_RUNS_H

#include "decode/pt/follow.h"

struct run_step {
    struct flow_event event; /* its instruction count is from the run's start */
    struct block *call;      /* the block to put on the return stack, or NULL */
};

struct run {
    uint64_t key; /* 0 for a free entry */
    struct block *end;
    uint32_t first_step;
    uint16_t instructions;
    uint8_t step_count;
    uint8_t bits_left; /* those that it could not settle, under a leading 1 */
};

struct runs {
    struct run *table;
    unsigned shift; /* 64, less the bits of an index */
    size_t count;
    VECTOR(struct run_step) steps;
};

void runs_init(struct runs *runs);
void runs_release(struct runs *runs);
const struct run *runs_add(struct runs *runs, struct follower *follower, struct block *block,
                           unsigned bits);

static inline uint64_t runs_key(const struct block *block, unsigned bits)
{
    return (uint64_t)(uintptr_t)block << 7 | bits;
}

/* The entry for `key`, or the free one where it belongs. */
static inline struct run *runs_entry(const struct runs *runs, uint64_t key)
{
    size_t at = key * 0x9e3779b97f4a7c15u >> runs->shift;
    while (runs->table[at].key != key && runs->table[at].key)
        at = (at + 1) & (UINT64_MAX >> runs->shift);
    return &runs->table[at];
}

/* `bits` is 1 to 6 of them under a leading 1. The result is valid until the next call. */
static inline const struct run *runs_find(struct runs *runs, struct follower *follower,
                                          struct block *block, unsigned bits)
{
    const struct run *run = runs_entry(runs, runs_key(block, bits));
    return run->key ? run : runs_add(runs, follower, block, bits);
}

#endif
