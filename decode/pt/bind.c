#include "decode/pt/bind.h"

#include "decode/pt/errata.h"

static bool has_erratum(const struct follower *follower, enum pt_erratum erratum)
{
    return follower->recording->pt.errata & erratum;
}

/* These two visit the blocks that flow passes with no help from the trace, and then the one that
 * the trace must decide. They move nothing. */
static struct block *first_ahead(struct follower *follower)
{
    blocks_begin_walk(follower->walker.blocks);
    return follower->walker.block;
}

static struct block *next_ahead(struct follower *follower, struct block *block)
{
    struct blocks *blocks = follower->walker.blocks;
    if (!block->count || block->flags & (BLOCK_CONDITIONAL | BLOCK_INDIRECT) ||
        blocks_met_before(blocks, block))
        return NULL;
    return blocks_next(blocks, block, block->branch != BRANCH_NONE);
}

static bool is_direct_branch(const struct block *block)
{
    return (block->branch == BRANCH_JUMP || block->branch == BRANCH_CALL) &&
           !(block->flags & (BLOCK_CONDITIONAL | BLOCK_INDIRECT));
}

static bool is_traced(const struct follower *follower, uint64_t address)
{
    struct mapped_code code = blocks_code_at(follower->walker.blocks, address);
    return pt_filter_traces(&follower->recording->pt.filter, &code, address);
}

/* Where tracing stopped, if that is before the next branch that the trace decides; or else 0. A MOV
 * to CR3 that leaves tracing on sends a PIP, so one that is still ahead has left the CR3 filter. */
static uint64_t find_early_stop(struct follower *follower)
{
    bool may_leave = has_erratum(follower, ERRATUM_SKL014) && follower->recording->pt.filter.count;
    for (struct block *block = first_ahead(follower); block; block = next_ahead(follower, block))
        if (block->branch == BRANCH_WAYPOINT ||
            (may_leave && is_direct_branch(block) && !is_traced(follower, block->target) &&
             is_traced(follower, block->last)))
            return block->target;
    return 0;
}

void bind_disable(struct follower *follower, uint64_t target)
{
    follow_disable(follower, target ? target : find_early_stop(follower));
}

void bind_paging(struct follower *follower)
{
    struct block *block = first_ahead(follower);
    while (block && block->branch != BRANCH_WAYPOINT)
        block = next_ahead(follower, block);
    if (block)
        follow_checkpoint(follower, block->target);
}

static bool is_vm_entry(struct follower *follower, uint64_t address)
{
    const struct block *block = blocks_at(follower->walker.blocks, address, follower->isa);
    return block->branch == BRANCH_VM_ENTRY && block->last == address;
}

void bind_interrupt(struct follower *follower, uint64_t source, uint64_t target, bool disables)
{
    if (disables && has_erratum(follower, ERRATUM_SKD022) && is_vm_entry(follower, source)) {
        follow_checkpoint(follower, source);
        follow_disable(follower, target);
    } else {
        follow_interrupt(follower, source, target, disables);
    }
}

/* Whether flow meets a branch that has no packet before it gets to `address`. */
static bool is_on_other_path(struct follower *follower, uint64_t address)
{
    uint32_t count;
    for (struct block *block = first_ahead(follower); block; block = next_ahead(follower, block)) {
        if (blocks_count_until(follower->walker.blocks, block, address, &count))
            return false;
        if (block->flags & (BLOCK_CONDITIONAL | BLOCK_INDIRECT))
            return true;
    }
    return false;
}

void bind_abort(struct follower *follower, uint64_t source, uint64_t target, bool disables)
{
    struct walker *walker = &follower->walker;
    /* The last branch really went to the abort, which discards whatever the wrong target opened. */
    if (has_erratum(follower, ERRATUM_BDM64) && is_on_other_path(follower, source))
        walker->block = blocks_at(walker->blocks, source, follower->isa);
    follow_transaction(follower, source, TRANSACTION_ABORT);
    if (!disables)
        follow_enable(follower, target);
}

void bind_position(struct follower *follower, uint64_t address)
{
    if (follower->walker.block || follower->walker.gap)
        follow_checkpoint(follower, address);
}

/* Passes packets up to the next one of flow, and returns its kind; PACKET_KINDS if there is none.
 */
static enum packet_kind read_to_flow(struct packet_reader *reader)
{
    struct packet packet;
    while (packet_read_unpadded(reader, &packet))
        if (packet.kind <= PACKET_PSB)
            return packet.kind;
    return PACKET_KINDS;
}

bool bind_is_enabled_next(struct packet_reader reader)
{
    return read_to_flow(&reader) == PACKET_TIP_PGE;
}

bool bind_is_stray_resume(const struct follower *follower, struct packet_reader reader)
{
    if (!has_erratum(follower, ERRATUM_APL12))
        return false;
    enum packet_kind next = read_to_flow(&reader);
    return next == PACKET_TIP_PGE || (next == PACKET_PSB && bind_is_enabled_next(reader));
}
