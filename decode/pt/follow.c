#include "decode/pt/follow.h"

#include "base/memory.h"
#include "decode/pt/stream.h"

void follow_init(struct follower *follower, const struct decoder_options *options)
{
    *follower = (struct follower){
        .recording = options->recording,
        .compresses_returns = !options->recording->pt.no_return_compression,
        .interrupt = functions_of_name(options->functions, "[interrupt]"),
    };
    walker_init(&follower->walker, options);
    attribution_init(&follower->attribution, &follower->walker, options->functions);
}

static void arrive(struct follower *follower, uint64_t address, enum arrival arrival)
{
    if ((follower->walker.time >= follower->next_change || follower->thread.tid <= 0) &&
        !follow_choose_thread(follower, address, arrival))
        return;
    walker_arrive(&follower->walker, address, follower->isa);
    if (!follower->walker.block && follower->calls_lost_to != follower->walker.gap) {
        follow_forget_calls(follower);
        follower->calls_lost_to = follower->walker.gap;
        follower->calls_lost_cause = GAP_NO_CODE;
    }
}

void follow_mode_or_time(struct follower *follower, const struct packet *packet)
{
    if (packet->kind == PACKET_MODE_EXEC)
        follower->isa = packet->payload & 1   ? ISA_X86_64
                        : packet->payload & 2 ? ISA_X86_32
                                              : ISA_X86_16;
    if (packet->kind < PACKET_TSC || packet->kind > PACKET_CBR)
        return;
    pt_clock_update(&follower->clock, packet);
    uint64_t time = follower->clock.estimate;
    if (time > follower->time_limit)
        return;
    if (time >= follower->walker.time)
        follower->walker.time = time;
    else if (packet->kind == PACKET_TSC || packet->kind == PACKET_MTC)
        follower->clamped_times += time != 0;
    if (follower->walker.time >= follower->next_look && packet->kind != PACKET_CYC)
        follow_changes(follower);
}

bool follow_begin(struct follower *follower, const struct span *span, struct flow_buffer *out)
{
    bool forgot = walker_begin(&follower->walker, out, span->start_time);
    const struct trace_stream *stream =
        pt_stream_of(follower->recording, span, &follower->no_trace);
    follower->stream = stream;
    follower->clock = (struct pt_clock){.recording = follower->recording,
                                        .reference = pt_stream_reference(stream, span)};
    follower->time_limit =
        span->next_start_time > span->start_time ? span->next_start_time : UINT64_MAX;
    follower->isa = follower->recording->machine == MACHINE_X86 ? ISA_X86_32 : ISA_X86_64;
    follow_forget_calls(follower);
    follower->calls_lost_to = 0;
    follower->clamped_times = 0;
    follow_begin_threads(follower, span);
    return forgot;
}

void follow_end(struct follower *follower, const struct span *span)
{
    if (span->before_hole || follower->walker.gap == follower->walker.lost_gap)
        follow_report_hole(follower, span);
    walker_emit(&follower->walker, (struct flow_event){.kind = FLOW_END});
    attribution_forget(&follower->attribution);
}

/* Calls made in a gap are unknown, so no later compressed return can be trusted. */
static void lose_calls(struct follower *follower, enum gap_cause cause)
{
    follow_forget_calls(follower);
    follower->calls_lost_to = follower->walker.gap;
    follower->calls_lost_cause = cause;
}

static void fail(struct follower *follower)
{
    bool lacks_code = follower->walker.block->flags & BLOCK_NO_CODE;
    walker_fail(&follower->walker);
    lose_calls(follower, lacks_code ? GAP_NO_CODE : GAP_MISMATCH);
}

void follow_lose(struct follower *follower, enum gap_cause cause)
{
    walker_lose(&follower->walker, cause);
    lose_calls(follower, cause);
}

static void push_call(struct follower *follower, const struct block *block)
{
    follower->calls[follower->call_top++] = block->last + block->size;
}

static uint64_t pop_call(struct follower *follower)
{
    follower->calls[follower->call_top] = 0;
    return follower->calls[--follower->call_top];
}

void follow_forget_calls(struct follower *follower)
{
    while (pop_call(follower))
        continue;
}

/* The processor does not remember a direct call to the next instruction. */
int8_t follow_call_change(const struct flow_event *event)
{
    bool is_remembered = event->flags & FLOW_INDIRECT || event->to != event->from + event->size;
    return (int8_t)((event->kind == FLOW_CALL && is_remembered) - (event->kind == FLOW_RETURN));
}

/* Whether flow leaves the block with no help from the trace. */
static bool is_direct(const struct block *block)
{
    return !(block->flags & (BLOCK_CONDITIONAL | BLOCK_INDIRECT | BLOCK_NO_CODE | BLOCK_INVALID));
}

static void step_direct(struct follower *follower)
{
    struct block *block = follower->walker.block;
    bool taken = block->branch != BRANCH_NONE;
    if (block->branch == BRANCH_CALL && block->target != block->last + block->size)
        push_call(follower, block);
    walker_step(&follower->walker, blocks_next(follower->walker.blocks, block, taken), taken);
}

/* Passes direct branches. Returns the block that the trace must decide, or NULL after a gap. */
static struct block *walk_to_decision(struct follower *follower)
{
    struct walker *walker = &follower->walker;
    if (!walker->block)
        return NULL;
    blocks_begin_walk(walker->blocks);
    while (is_direct(walker->block) && !blocks_met_before(walker->blocks, walker->block))
        step_direct(follower);
    if (!(walker->block->flags & (BLOCK_CONDITIONAL | BLOCK_INDIRECT)))
        fail(follower);
    return walker->block;
}

/* Runs up to the instruction at `address`, and returns its block. Returns NULL if flow was
 * unknown, or cannot get there. The walker is left at the start of that block. */
static struct block *walk_to_address(struct follower *follower, uint64_t address)
{
    struct walker *walker = &follower->walker;
    blocks_begin_walk(walker->blocks);
    while (walker->block) {
        uint32_t count;
        if (blocks_count_until(walker->blocks, walker->block, address, &count)) {
            walker->instructions += count;
            walker->block = blocks_at(walker->blocks, address, walker->block->isa);
            break;
        }
        if (is_direct(walker->block) && !blocks_met_before(walker->blocks, walker->block))
            step_direct(follower);
        else
            fail(follower);
    }
    return walker->block;
}

enum follow_need follow_need(struct follower *follower)
{
    struct blocks *blocks = follower->walker.blocks;
    struct block *block = follower->walker.block;
    if (!block)
        return NEED_NOTHING;
    blocks_begin_walk(blocks);
    while (is_direct(block) && !blocks_met_before(blocks, block))
        block = blocks_next(blocks, block, block->branch != BRANCH_NONE);
    if (block->flags & BLOCK_CONDITIONAL)
        return NEED_BIT;
    if (!(block->flags & BLOCK_INDIRECT))
        return NEED_NOTHING;
    return block->branch == BRANCH_RETURN && follower->compresses_returns ? NEED_BIT_OR_TARGET
                                                                          : NEED_TARGET;
}

void follow_mismatch(struct follower *follower)
{
    if (walk_to_decision(follower))
        fail(follower);
}

/* A compressed return whose call fell in a gap belongs to that gap. */
static void resume_gap(struct follower *follower)
{
    struct walker *walker = &follower->walker;
    walker_step(walker, NULL, true);
    walker->gap = follower->calls_lost_to;
    walker_emit(walker, (struct flow_event){.kind = FLOW_GAP,
                                            .detail = follower->calls_lost_cause,
                                            .to_function = walker->gap});
}

void follow_bit(struct follower *follower, bool taken)
{
    struct walker *walker = &follower->walker;
    struct block *block = walk_to_decision(follower);
    if (!block)
        return;
    if (block->flags & BLOCK_CONDITIONAL) {
        walker_step(walker, blocks_next(walker->blocks, block, taken), taken);
        return;
    }
    bool is_return = taken && block->branch == BRANCH_RETURN && follower->compresses_returns;
    if (is_return && follow_return_address(follower))
        walker_step(walker, blocks_at(walker->blocks, pop_call(follower), follower->isa), true);
    else if (is_return && follower->calls_lost_to)
        resume_gap(follower);
    else
        fail(follower);
}

/* Takes the present block's indirect branch. `next` is NULL if the trace hides it. */
static void step_indirect(struct follower *follower, struct block *next)
{
    struct walker *walker = &follower->walker;
    struct block *block = walker->block;
    if (block->branch == BRANCH_SYSCALL) {
        walker->instructions += block->count;
        walker->block = NULL;
        uint64_t resume = block->last + block->size;
        uint32_t name = blocks_name_syscall(walker->blocks, block, resume);
        /* The builder pairs each call with its tracepoint, so none may be folded. */
        unsigned pinned = follower->recording->has_kernel_events ? FLOW_PINNED : 0;
        walker_emit(walker, (struct flow_event){.kind = FLOW_EXCEPTION,
                                                .flags = FLOW_SYSCALL | pinned,
                                                .from = resume,
                                                .size = block->size,
                                                .from_function = block->function,
                                                .to_function = name});
        return;
    }
    if (block->branch == BRANCH_CALL)
        push_call(follower, block);
    else if (block->branch == BRANCH_RETURN)
        pop_call(follower);
    walker_step(walker, next, true);
}

void follow_target(struct follower *follower, uint64_t address)
{
    struct walker *walker = &follower->walker;
    struct block *block = walk_to_decision(follower);
    if (block && block->flags & BLOCK_INDIRECT)
        step_indirect(follower, blocks_at(walker->blocks, address, follower->isa));
    else if (block)
        fail(follower);
    if (!walker->block)
        arrive(follower, address, ARRIVAL_BRANCH);
}

void follow_enable(struct follower *follower, uint64_t address)
{
    /* User-only traces can say so twice around an interrupt. */
    if (follower->walker.block && walk_to_address(follower, address))
        return;
    arrive(follower, address, ARRIVAL_ENABLE);
}

static void turn_off(struct follower *follower, uint64_t next_address)
{
    follower->walker.block = NULL;
    walker_emit(&follower->walker, (struct flow_event){.kind = FLOW_OFF, .from = next_address});
}

/* Whether a direct branch is the one that left the traced range. */
static bool leaves_filter(struct follower *follower, struct block *block, uint64_t target)
{
    struct block *next = blocks_next(follower->walker.blocks, block, block->branch != BRANCH_NONE);
    return target && next->address == target;
}

void follow_disable(struct follower *follower, uint64_t target)
{
    struct walker *walker = &follower->walker;
    blocks_begin_walk(walker->blocks);
    while (walker->block && is_direct(walker->block) &&
           !blocks_met_before(walker->blocks, walker->block)) {
        bool is_last = leaves_filter(follower, walker->block, target);
        step_direct(follower);
        if (is_last) {
            turn_off(follower, walker->block->address);
            return;
        }
    }
    struct block *block = walker->block;
    if (!block)
        return;
    struct block *next = target ? blocks_at(walker->blocks, target, follower->isa) : NULL;
    if (block->flags & BLOCK_INDIRECT) {
        step_indirect(follower, next);
    } else if (block->flags & BLOCK_CONDITIONAL) {
        walker_step(walker, next, target != block->last + block->size);
    } else {
        fail(follower);
        return;
    }
    turn_off(follower, target);
}

/* Brings flow to an address that a FUP gave, even out of a gap. */
static struct block *reach(struct follower *follower, uint64_t address)
{
    if (!walk_to_address(follower, address))
        arrive(follower, address, ARRIVAL_BRANCH);
    return follower->walker.block;
}

void follow_interrupt(struct follower *follower, uint64_t address, uint64_t target, bool disables)
{
    const struct block *block = reach(follower, address);
    if (block) {
        walker_emit(&follower->walker, (struct flow_event){.kind = FLOW_EXCEPTION,
                                                           .from = address,
                                                           .from_function = block->function,
                                                           .to_function = follower->interrupt});
        if (disables)
            turn_off(follower, 0);
    }
    if (!disables)
        arrive(follower, target, ARRIVAL_BRANCH);
}

void follow_transaction(struct follower *follower, uint64_t address, enum flow_transaction what)
{
    if (!reach(follower, address))
        return;
    walker_emit(&follower->walker,
                (struct flow_event){.kind = FLOW_TRANSACTION, .detail = what, .from = address});
    if (what == TRANSACTION_ABORT)
        follower->walker.block = NULL;
}

void follow_checkpoint(struct follower *follower, uint64_t address)
{
    if (!walk_to_address(follower, address))
        arrive(follower, address, ARRIVAL_CHECKPOINT);
}
