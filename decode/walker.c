#include "decode/walker.h"

void walker_init(struct walker *walker, const struct decoder_options *options)
{
    *walker = (struct walker){
        .blocks = blocks_new(options),
        .counts_instructions =
            options->recording->clock == TRACE_CLOCK_INSTRUCTIONS ? UINT64_MAX : 0,
        .overflow_gap = functions_of_name(options->functions, "the trace unit overflowed"),
        .lost_gap = functions_of_name(options->functions, "trace is lost or damaged"),
    };
}

void walker_release(struct walker *walker)
{
    blocks_free(walker->blocks);
}

bool walker_begin(struct walker *walker, struct flow_buffer *out, uint64_t time)
{
    walker->block = NULL;
    walker->instructions = 0;
    walker->time = time;
    walker->out = out;
    walker->gap = walker->fragment = 0;
    return blocks_trim(walker->blocks);
}

static uint32_t callee_of(struct blocks *blocks, struct block *block)
{
    return block->callee ? block->callee : blocks_name_callee(blocks, block);
}

void walker_fill(struct blocks *blocks, const struct block *block, struct block *next, bool taken,
                 struct flow_event *event)
{
    enum branch_kind branch = block->branch;
    unsigned flags = (block->flags & BLOCK_INDIRECT) |
                     (block->flags & BLOCK_WATCHED ? FLOW_PINNED : 0) |
                     (next ? next->flags & (BLOCK_ENTRY | BLOCK_PINNED) : 0);
    enum flow_kind kind = FLOW_JUMP;
    uint32_t function = next ? next->function : 0;
    uint64_t target = next ? next->address : 0;
    if (taken && branch == BRANCH_RETURN) {
        kind = FLOW_RETURN;
    } else if (taken && branch == BRANCH_CALL) {
        kind = FLOW_CALL;
        if (target == block->last + block->size && !(flags & FLOW_TO_ENTRY))
            flags |= FLOW_NO_FRAME;
        else if (next)
            function = callee_of(blocks, next);
    } else if (taken && branch == BRANCH_EXCEPTION_RETURN) {
        kind = FLOW_EXCEPTION_RETURN;
    } else {
        if (branch == BRANCH_NONE || branch == BRANCH_WAYPOINT)
            flags |= FLOW_NO_BRANCH;
        else if (!taken)
            flags |= FLOW_NOT_TAKEN;
        if (next && next->placement != block->placement && !function) {
            /* As from a PLT stub into a library that has no symbols. */
            function = callee_of(blocks, next);
            flags |= FLOW_TO_ENTRY;
        } else if (next && function == block->function) {
            kind = FLOW_BRANCH;
        }
    }
    event->from = block->last;
    event->to = target;
    event->from_function = block->function;
    event->to_function = function;
    event->kind = kind;
    event->flags = (uint8_t)flags;
    event->size = block->size;
    event->detail = block->tag;
}

static void begin_gap(struct walker *walker, enum gap_cause cause, uint32_t description)
{
    /* Flow can pass many addresses in one missing file. */
    if (description != walker->gap || cause == GAP_OVERFLOW)
        walker_emit(walker, (struct flow_event){.kind = FLOW_GAP,
                                                .detail = cause,
                                                .from = walker->block ? walker->block->address : 0,
                                                .to_function = description});
    walker->gap = description;
    walker->block = NULL;
}

void walker_fail(struct walker *walker)
{
    begin_gap(walker, walker->block->flags & BLOCK_NO_CODE ? GAP_NO_CODE : GAP_MISMATCH,
              blocks_describe_gap(walker->blocks, walker->block));
}

void walker_lose(struct walker *walker, enum gap_cause cause)
{
    begin_gap(walker, cause, cause == GAP_OVERFLOW ? walker->overflow_gap : walker->lost_gap);
}

void walker_arrive(struct walker *walker, uint64_t address, enum isa isa)
{
    struct block *block = walker->block = blocks_at(walker->blocks, address, isa);
    if (block->flags & BLOCK_NO_CODE) {
        walker_fail(walker);
        return;
    }
    walker->gap = 0;
    walker_emit(walker, (struct flow_event){.kind = FLOW_ON,
                                            .to = address,
                                            .to_function = block->function,
                                            .flags = block->flags & (BLOCK_ENTRY | BLOCK_PINNED)});
}

void walker_switch(struct walker *walker, int32_t pid, uint64_t tid, int32_t cpu)
{
    walker->gap = 0;
    walker_emit(walker, (struct flow_event){.kind = FLOW_THREAD,
                                            .thread = {pid, tid, walker->fragment, cpu}});
}
