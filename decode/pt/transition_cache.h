/* A cache of what a packet does to flow that stands at a block: where it leads, and the events on
 * the way. It learns each answer by trying the packet on a copy of the follower. */
#ifndef DECODE_PT_TRANSITION_CACHE_H
#define DECODE_PT_TRANSITION_CACHE_H

#include "base/map.h"
#include "decode/pt/follow.h"

enum transition_packet {
    TRANSITION_BITS, /* 1 to 6 of them under a leading 1 */
    TRANSITION_TARGET,
    TRANSITION_ENABLE,
    TRANSITION_DISABLE,
    TRANSITION_PACKET_MASK = 3,
    /* The last packet had an address, so this transition is placed by that and not by its block.
     * The processor can then fetch it while the last one is still on its way. */
    TRANSITION_AFTER_ADDRESS = 4,
    TRANSITION_TAGS_PER_CONTEXT = 8,
};

enum transition_shape {
    TRANSITION_SILENT,  /* no event, and no bits left */
    TRANSITION_SINGLE,  /* the same with one event */
    TRANSITION_LONG,    /* any other */
    TRANSITION_UNUSUAL, /* only the follower can take this packet */
};

/* The last 32 bytes of a flow event, but for the three fields in the place of `folded`. */
struct transition_step {
    uint64_t from, to;
    uint32_t from_function, to_function;
    uint16_t instructions; /* from the transition's start */
    int8_t call_change;    /* what it does to the depth of the return stack */
    uint8_t shape;         /* of the transition that holds it */
    uint8_t kind, flags, size, detail;
};

struct long_transition {
    uint32_t first_step, step_count;
    uint8_t bits_left;    /* those that it could not settle, under a leading 1 */
    bool stops_at_return; /* the first of them returns from an earlier call */
};

/* One cache line. Flow is unknown or off at a NULL block. */
struct transition {
    uint64_t payload;
    struct block *start, *end;
    uint32_t tag; /* a context plus enum transition_packet; 0 in a free entry */
    uint32_t instructions;
    union {
        struct transition_step step; /* its `shape` is always set */
        struct long_transition more;
    };
};

struct transition_cache {
    struct transition *table;
    size_t offset_mask; /* of an entry, in bytes */
    size_t count;
    VECTOR(struct transition_step) steps;
    struct map contexts; /* by epoch and ISA */
    uint64_t last_code;
    unsigned last_context;
};

void transitions_init(struct transition_cache *cache);
void transitions_release(struct transition_cache *cache);

unsigned transitions_choose_context(struct transition_cache *cache, uint64_t code);

/* A number for the code that addresses now refer to. */
static inline unsigned transitions_context(struct transition_cache *cache,
                                           const struct follower *follower)
{
    uint64_t code = follower->walker.blocks->epoch << 3 | follower->isa;
    return code == cache->last_code && cache->last_context
               ? cache->last_context
               : transitions_choose_context(cache, code);
}

static inline struct transition *transitions_at(const struct transition_cache *cache, size_t offset)
{
    return (struct transition *)((char *)cache->table + offset);
}

/* `place` is the start block as a number; or, with TRANSITION_AFTER_ADDRESS, its address. */
static inline size_t transitions_home(const struct transition_cache *cache, uint64_t place,
                                      unsigned tag, uint64_t payload)
{
    return ((place + tag) * 0x9e3779b97f4a7c15u + payload * 0xd6e8feb86659fd93u) >> 39 &
           cache->offset_mask;
}

/* Finds or learns a transition that is not at its home. */
const struct transition *transitions_search(struct transition_cache *cache,
                                            const struct follower *follower, size_t home,
                                            struct block *start, unsigned tag, uint64_t payload);

/* The result is valid until the next call. */
static inline const struct transition *transitions_find(struct transition_cache *cache,
                                                        const struct follower *follower,
                                                        uint64_t place, struct block *start,
                                                        unsigned tag, uint64_t payload)
{
    size_t home = transitions_home(cache, place, tag, payload);
    const struct transition *transition = transitions_at(cache, home);
    if (__builtin_expect(transition->start == start && transition->payload == payload &&
                             transition->tag == tag,
                         true))
        return transition;
    return transitions_search(cache, follower, home, start, tag, payload);
}

#endif
