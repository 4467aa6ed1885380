/* A cache of what a packet does to flow that stands at a block: where it leads, and the events on
 * the way. It learns each answer by trying the packet on a copy of the follower. */
#ifndef DECODE_PT_RUNS_H
#define DECODE_PT_RUNS_H

#include "base/map.h"
#include "decode/pt/follow.h"

enum run_packet {
    RUN_BITS, /* 1 to 6 of them under a leading 1 */
    RUN_TARGET,
    RUN_ENABLE,
    RUN_DISABLE,
    RUN_PACKET_MASK = 3,
    /* The last packet had an address, so this run is placed by that and not by its block. The
     * processor can then fetch it while the last one is still on its way. */
    RUN_AFTER_ADDRESS = 4,
    RUN_TAGS_PER_CONTEXT = 8,
};

enum run_shape {
    RUN_SILENT,  /* no event, and no bits left */
    RUN_SINGLE,  /* the same with one event */
    RUN_LONG,    /* any other */
    RUN_UNUSUAL, /* only the follower can take this packet */
};

/* The last 32 bytes of a flow event, but for the three fields in the place of `folded`. */
struct run_step {
    uint64_t from, to;
    uint32_t from_function, to_function;
    uint16_t instructions; /* from the run's start */
    int8_t call_change;    /* what it does to the depth of the return stack */
    uint8_t shape;         /* of the run that holds it */
    uint8_t kind, flags, size, detail;
};

struct long_run {
    uint32_t first_step, step_count;
    uint8_t bits_left;    /* those that it could not settle, under a leading 1 */
    bool stops_at_return; /* the first of them returns from an earlier call */
};

/* One cache line. Flow is unknown or off at a NULL block. */
struct run {
    uint64_t payload;
    struct block *start, *end;
    uint32_t tag; /* a context plus enum run_packet; 0 in a free entry */
    uint32_t instructions;
    union {
        struct run_step step; /* its `shape` is always set */
        struct long_run more;
    };
};

struct runs {
    struct run *table;
    size_t offset_mask; /* of an entry, in bytes */
    size_t count;
    VECTOR(struct run_step) steps;
    struct map contexts; /* by epoch and ISA */
    uint64_t last_code;
    unsigned last_context;
};

void runs_init(struct runs *runs);
void runs_release(struct runs *runs);

unsigned runs_choose_context(struct runs *runs, uint64_t code);

/* A number for the code that addresses now refer to. */
static inline unsigned runs_context(struct runs *runs, const struct follower *follower)
{
    uint64_t code = follower->walker.blocks->epoch << 3 | follower->isa;
    return code == runs->last_code && runs->last_context ? runs->last_context
                                                         : runs_choose_context(runs, code);
}

static inline struct run *runs_at(const struct runs *runs, size_t offset)
{
    return (struct run *)((char *)runs->table + offset);
}

/* `place` is the start block as a number; or, with RUN_AFTER_ADDRESS, its address. */
static inline size_t runs_home(const struct runs *runs, uint64_t place, unsigned tag,
                               uint64_t payload)
{
    return ((place + tag) * 0x9e3779b97f4a7c15u + payload * 0xd6e8feb86659fd93u) >> 39 &
           runs->offset_mask;
}

/* Finds or learns a run that is not at its home. */
const struct run *runs_search(struct runs *runs, const struct follower *follower, size_t home,
                              struct block *start, unsigned tag, uint64_t payload);

/* The result is valid until the next call. */
static inline const struct run *runs_find(struct runs *runs, const struct follower *follower,
                                          uint64_t place, struct block *start, unsigned tag,
                                          uint64_t payload)
{
    size_t home = runs_home(runs, place, tag, payload);
    const struct run *run = runs_at(runs, home);
    if (__builtin_expect(run->start == start && run->payload == payload && run->tag == tag, true))
        return run;
    return runs_search(runs, follower, home, start, tag, payload);
}

#endif
