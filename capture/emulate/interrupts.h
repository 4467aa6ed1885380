/* Makes up the interrupts and page faults that a program never sees. A thread's depend on its own
 * branches alone, so they are the same in every recording of a run, and in its truth. */
#ifndef CAPTURE_EMULATE_INTERRUPTS_H
#define CAPTURE_EMULATE_INTERRUPTS_H

#include "capture/emulate/block.h"
#include "capture/emulate/random.h"

/* Those of one thread. */
struct interrupts {
    uint64_t mean; /* blocks between two; 0 for never */
    uint64_t random, blocks_left;
};

struct interrupt {
    uint64_t address; /* of the instruction that it comes before; 0 if there is none */
    bool is_fault;
};

static inline void interrupts_plan(struct interrupts *interrupts)
{
    interrupts->blocks_left =
        interrupts->mean ? 1 + random_below(&interrupts->random, 2 * interrupts->mean) : UINT64_MAX;
}

/* `thread` is the number of its log. */
static inline struct interrupts interrupts_of_thread(size_t thread, uint64_t mean)
{
    struct interrupts interrupts = {.mean = mean, .random = thread};
    interrupts_plan(&interrupts);
    return interrupts;
}

/* Call it for each block that the thread runs to its end. */
static inline struct interrupt interrupts_in_block(struct interrupts *interrupts,
                                                   const struct block *block)
{
    if (--interrupts->blocks_left)
        return (struct interrupt){0};
    interrupts_plan(interrupts);
    uint64_t choice = random_below(&interrupts->random, UINT32_MAX);
    return (struct interrupt){block_instruction(block, choice / 2), choice % 2};
}

#endif
