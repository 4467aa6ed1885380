#include "decode/pt/runs.h"

#include "base/memory.h"

enum {
    FIRST_INDEX_BITS = 12,
    MAX_INDEX_BITS = 20,
    MAX_STEPS = 1 << 19,
    MAX_RUN_STEPS = 32,
    MAX_RUN_BLOCKS = 60, /* so that its instructions fit 16 bits */
};

static void allocate(struct runs *runs, unsigned index_bits)
{
    runs->table = xcalloc((size_t)1 << index_bits, sizeof *runs->table);
    runs->shift = 64 - index_bits;
}

void runs_init(struct runs *runs)
{
    *runs = (struct runs){0};
    allocate(runs, FIRST_INDEX_BITS);
}

void runs_release(struct runs *runs)
{
    free(runs->table);
    vector_free(&runs->steps);
}

static void make_room(struct runs *runs)
{
    unsigned index_bits = 64 - runs->shift;
    size_t capacity = (size_t)1 << index_bits;
    bool is_crowded = runs->count >= capacity / 3;
    if (runs->steps.count > MAX_STEPS || (is_crowded && index_bits == MAX_INDEX_BITS)) {
        memset(runs->table, 0, capacity * sizeof *runs->table);
        runs->count = runs->steps.count = 0;
    } else if (is_crowded) {
        struct run *old = runs->table;
        allocate(runs, index_bits + 1);
        for (size_t i = 0; i < capacity; i++)
            if (old[i].key)
                *runs_entry(runs, old[i].key) = old[i];
        free(old);
    }
}

const struct run *runs_add(struct runs *runs, struct follower *follower, struct block *block,
                           unsigned bits)
{
    make_room(runs);
    struct blocks *blocks = follower->walker.blocks;
    struct run run = {runs_key(block, bits), block, (uint32_t)runs->steps.count, 0, 0,
                      (uint8_t)bits};

    /* `run` only takes over `trial` when a bit is consumed, which keeps the walk lazy. */
    struct run trial = run;
    struct block *calls[MAX_RUN_STEPS];
    size_t depth = 0;
    for (size_t passed = 0;
         run.bits_left > 1 && passed < MAX_RUN_BLOCKS && trial.step_count < MAX_RUN_STEPS;
         passed++) {
        block = trial.end;
        unsigned rest = 31 - (unsigned)__builtin_clz(trial.bits_left) - 1;
        bool bit = trial.bits_left >> rest & 1, is_direct = follow_is_direct(block);
        bool taken = is_direct ? block->branch != BRANCH_NONE : bit;
        struct block *source = block;
        if (block->branch == BRANCH_RETURN && bit && depth && follower->compresses_returns)
            source = calls[--depth];
        else if (!is_direct && !(block->flags & BLOCK_CONDITIONAL))
            break;

        bool link = source == block && taken;
        trial.end = blocks_next(blocks, source, link);
        if (!source->next[link])
            break;
        trial.instructions += block->count;
        if (walker_reports(block, trial.end, taken)) {
            struct run_step step = {walker_describe(blocks, block, trial.end, taken), NULL};
            step.event.instructions = trial.instructions;
            if (follow_remembers(block))
                step.call = calls[depth++] = block;
            vector_push(&runs->steps, step);
            trial.step_count++;
        }
        if (!is_direct) {
            trial.bits_left = (uint8_t)(1u << rest | (trial.bits_left & ((1u << rest) - 1)));
            run = trial;
        }
    }
    runs->steps.count = run.first_step + run.step_count;
    runs->count++;
    struct run *entry = runs_entry(runs, run.key);
    *entry = run;
    return entry;
}
