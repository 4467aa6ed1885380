/* Moves through the block graph as a trace directs, and writes the flow events of each move. The
 * protocols share it, so that they report the same things in the same way. */
#ifndef DECODE_WALKER_H
#define DECODE_WALKER_H

#include "decode/blocks.h"

struct walker {
    struct block *block; /* about to run; NULL while tracing is off, or in a gap */
    uint64_t instructions;
    uint64_t time;
    uint64_t counts_instructions; /* all ones if instructions are the clock, and `time` stays 0 */
    struct flow_buffer *out;
    struct blocks *blocks;
    uint32_t gap;                    /* the description of the gap that flow is in, or 0 */
    uint32_t overflow_gap, lost_gap; /* descriptions */
    uint32_t fragment;               /* for FLOW_THREAD */
};

void walker_init(struct walker *walker, const struct decoder_options *options);
void walker_release(struct walker *walker);
/* Starts a span. Returns whether the blocks of earlier spans are gone. */
bool walker_begin(struct walker *walker, struct flow_buffer *out, uint64_t time);

/* Claims an event, and gives it the present time and instruction count. Filling it in place is
 * much quicker than building it and copying it. */
static inline struct flow_event *walker_claim(struct walker *walker)
{
    struct flow_event *event = flow_buffer_claim(walker->out);
    event->instructions = walker->instructions;
    event->time = walker->time + (walker->instructions & walker->counts_instructions);
    event->folded = 0;
    return event;
}

/* Writes `event` with the present time and instruction count. */
static inline void walker_emit(struct walker *walker, struct flow_event event)
{
    struct flow_event *claimed = walker_claim(walker);
    claimed->from = event.from;
    claimed->to = event.to;
    claimed->from_function = event.from_function;
    claimed->to_function = event.to_function;
    claimed->kind = event.kind;
    claimed->flags = event.flags;
    claimed->size = event.size;
    claimed->detail = event.detail;
}

/* Whether leaving `block` for `next` is an event. */
static inline bool walker_reports(const struct block *block, const struct block *next, bool taken)
{
    return (taken && block->branch != BRANCH_JUMP && block->branch != BRANCH_WAYPOINT) ||
           block->function != next->function || block->placement != next->placement ||
           block->inlining != next->inlining || block->flags & BLOCK_WATCHED;
}

/* Fills in that event, but for its time and instruction count. `next` is NULL if the trace hides
 * it. */
void walker_fill(struct blocks *blocks, const struct block *block, struct block *next, bool taken,
                 struct flow_event *event);

static inline struct flow_event walker_describe(struct blocks *blocks, const struct block *block,
                                                struct block *next, bool taken)
{
    struct flow_event event = {0};
    walker_fill(blocks, block, next, taken, &event);
    return event;
}

/* Runs the present block and moves to `next`. `taken` is false when flow goes straight on. */
static inline void walker_step(struct walker *walker, struct block *next, bool taken)
{
    const struct block *block = walker->block;
    walker->instructions += block->count;
    walker->block = next;
    if (!next || walker_reports(block, next, taken))
        walker_fill(walker->blocks, block, next, taken, walker_claim(walker));
}

/* Flow is at `address`, and no branch led there. Missing code makes it a gap. */
void walker_arrive(struct walker *walker, uint64_t address, enum isa isa);
/* Begins a gap that the present block explains: its code is missing, or does not fit. */
void walker_fail(struct walker *walker);
/* Begins a gap of GAP_OVERFLOW or GAP_LOST. */
void walker_lose(struct walker *walker, enum gap_cause cause);
/* Begins a thread's run. */
void walker_switch(struct walker *walker, int32_t pid, uint64_t tid, int32_t cpu);

#endif
