/* A cache of where a few TNT bits lead from a block, and of the events on the way. */
#ifndef DECODE_PT_RUNS_H
#define DECODE_PT_RUNS_H

#include "decode/pt/follow.h"

struct run_step {
    struct flow_event event; /* its instruction count is from the run's start */
    struct block *call;      /* the block to put on the return stack, or NULL */
};

struct run {
    uint64_t key;
    struct block *end;
    uint32_t first_step;
    uint16_t instructions;
    uint8_t step_count;
    uint8_t bits_left; /* those that it could not settle, under a leading 1 */
};

/* Runs lie in the order in which flow first met them, which keeps a hot loop's together. */
struct runs {
    VECTOR(struct run) all; /* the first is not used */
    uint32_t *index;        /* a hash table of their numbers */
    unsigned shift;         /* 64, less the bits of a place in it */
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

/* The index's entry for `key`, or the free one where it belongs. */
static inline uint32_t *runs_entry(const struct runs *runs, uint64_t key)
{
    size_t at = key * 0x9e3779b97f4a7c15u >> runs->shift;
    while (runs->all.items[runs->index[at]].key != key && runs->index[at])
        at = (at + 1) & (UINT64_MAX >> runs->shift);
    return &runs->index[at];
}

/* `bits` is 1 to 6 of them under a leading 1. The result is valid until the next call. */
static inline const struct run *runs_find(struct runs *runs, struct follower *follower,
                                          struct block *block, unsigned bits)
{
    uint32_t number = *runs_entry(runs, runs_key(block, bits));
    return number ? &runs->all.items[number] : runs_add(runs, follower, block, bits);
}

#endif
