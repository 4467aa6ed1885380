/* The traced code as a graph of straight-line blocks, built as flow reaches it. One for a thread.
 */
#ifndef DECODE_BLOCKS_H
#define DECODE_BLOCKS_H

#include "decode/decoder.h"
#include "image/isa/instruction.h"

enum block_flag {
    BLOCK_ENTRY = FLOW_TO_ENTRY, /* the first of its function */
    BLOCK_PINNED = FLOW_PINNED,  /* arrivals here are watched */
    BLOCK_CONDITIONAL = 4,
    BLOCK_WATCHED = 8,
    BLOCK_NO_CODE = 16, /* the code is missing; `count` is 0 */
    BLOCK_INDIRECT = FLOW_INDIRECT,
    BLOCK_INVALID = 64, /* the bytes here are no instruction; `count` is 0 */
    /* One instruction that ends in the next mapping, and so holds only for its epoch. */
    BLOCK_STRADDLES = 128,
};

/* It ends at a branch; or, with BRANCH_NONE, at the edge of a function or a watch. */
struct block {
    uint64_t address, last; /* of its first and last instructions */
    uint64_t found_in;      /* the epoch and the ISA in which it was last looked up */
    uint64_t target;        /* of a direct branch */
    struct block *next[2];  /* straight on, and taken; NULL until followed */
    uint32_t function;      /* 0 where no symbol says */
    uint32_t callee;        /* what a call to it enters; 0 until needed */
    uint32_t placement;     /* the same for all blocks of one image at one address */
    uint32_t visit;         /* for finding loops; see blocks_begin_walk */
    uint32_t inlining;      /* see watch_list_inlining */
    uint16_t count;         /* of instructions */
    uint8_t size;           /* of the last one */
    uint8_t branch, flags, tag, isa, target_isa;
};

enum {
    BLOCK_SHORTCUT_BITS = 13
};

struct blocks {
    uint64_t epoch;
    uint32_t visit;
    struct block *shortcuts[1 << BLOCK_SHORTCUT_BITS];
    struct block_store *store;
};

struct blocks *blocks_new(const struct decoder_options *options);
void blocks_free(struct blocks *blocks);
/* Forgets every block if there are too many, and says whether it did. Call it between spans. */
bool blocks_trim(struct blocks *blocks);

/* Chooses whose code addresses refer to. Returns the time at which to choose again. */
uint64_t blocks_use_process(struct blocks *blocks, int32_t pid, uint64_t time);

/* What lies at `address` in the chosen process; zeroed if nothing does. */
struct mapped_code blocks_code_at(const struct blocks *blocks, uint64_t address);

struct block *blocks_find(struct blocks *blocks, uint64_t address, enum isa isa);
struct block *blocks_link(struct blocks *blocks, struct block *block, bool taken);

static inline struct block **blocks_shortcut(struct blocks *blocks, uint64_t address)
{
    return &blocks->shortcuts[address * 0x9e3779b97f4a7c15u >> (64 - BLOCK_SHORTCUT_BITS)];
}

/* The block that starts at `address`. Never NULL: missing code gives a block that says so. */
static inline struct block *blocks_at(struct blocks *blocks, uint64_t address, enum isa isa)
{
    struct block *block = *blocks_shortcut(blocks, address);
    if (block && block->address == address && block->found_in == (blocks->epoch << 3 | isa))
        return block;
    return blocks_find(blocks, address, isa);
}

/* The block after a direct branch, or straight on. `block->next` stays NULL for a step into
 * another image or a straddling block, which may not hold in every process. */
static inline struct block *blocks_next(struct blocks *blocks, struct block *block, bool taken)
{
    return block->next[taken] ? block->next[taken] : blocks_link(blocks, block, taken);
}

/* A walk that consumes no trace can only meet a block twice by looping for ever. */
static inline void blocks_begin_walk(struct blocks *blocks)
{
    blocks->visit++;
}

static inline bool blocks_met_before(const struct blocks *blocks, struct block *block)
{
    bool met = block->visit == blocks->visit;
    block->visit = blocks->visit;
    return met;
}

/* Counts the block's instructions before `address`. Returns false unless one starts there. */
bool blocks_count_until(const struct blocks *blocks, const struct block *block, uint64_t address,
                        uint32_t *count);
/* Whether flow can go straight on from an Arm block that ends in a branch. */
bool blocks_can_fall_through(const struct blocks *blocks, const struct block *block);
/* Sets and returns `block->callee`. */
uint32_t blocks_name_callee(struct blocks *blocks, struct block *block);
/* The frame of a system call that ends at `end`. Flow ran there from the start of `block`, which is
 * NULL if that is not known. */
uint32_t blocks_name_syscall(struct blocks *blocks, const struct block *block, uint64_t end);
/* The synthetic function that describes a gap in this block: what is missing or does not fit. */
uint32_t blocks_describe_gap(struct blocks *blocks, const struct block *block);

#endif
