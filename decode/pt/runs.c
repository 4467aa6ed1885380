#include "decode/pt/runs.h"

#include "base/memory.h"

enum {
    FIRST_INDEX_BITS = 12,
    MAX_RUNS = 500000,
    MAX_STEPS = 1 << 19,
    MAX_RUN_STEPS = 32,
    MAX_RUN_BLOCKS = 60, /* so that its instructions fit 16 bits */
};

static void build_index(struct runs *runs, unsigned bits)
{
    free(runs->index);
    runs->index = xcalloc((size_t)1 << bits, sizeof *runs->index);
    runs->shift = 64 - bits;
    for (uint32_t number = 1; number < runs->all.count; number++)
        *runs_entry(runs, runs->all.items[number].key) = number;
}

void runs_init(struct runs *runs)
{
    *runs = (struct runs){0};
    vector_cover(&runs->all, 0);
    build_index(runs, FIRST_INDEX_BITS);
}

void runs_release(struct runs *runs)
{
    free(runs->index);
    vector_free(&runs->all);
    vector_free(&runs->steps);
}

static void make_room(struct runs *runs)
{
    unsigned bits = 64 - runs->shift;
    if (runs->steps.count > MAX_STEPS || runs->all.count > MAX_RUNS) {
        runs->all.count = 1;
        runs->steps.count = 0;
        build_index(runs, bits);
    } else if (runs->all.count >= (size_t)1 << (bits - 2)) {
        build_index(runs, bits + 1);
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
    *runs_entry(runs, run.key) = (uint32_t)runs->all.count;
    vector_push(&runs->all, run);
    return vector_last(&runs->all);
}
