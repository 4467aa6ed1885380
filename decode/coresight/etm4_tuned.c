/* Decodes ETMv4 and ETE for A64 over the block graph. It drives the tracker just as OpenCSD's
 * elements would, and gives up wherever it cannot be sure of that. */
#include "base/memory.h"
#include "decode/coresight/etm4_packet.h"
#include "decode/coresight/tracker.h"

#define RETURN_STACK_SIZE 16
#define QUEUE_SIZE 64
#define TRCIDR0_TIMESTAMP_MARKER (1U << 23)
#define TRCIDR2_WAITS_ARE_ATOMS (1U << 31)

enum step {
    STEP_ON,
    STEP_DONE, /* flow has reached the next piece */
    STEP_GIVE_UP,
};

/* A packet that takes effect with the next instruction. */
struct queued {
    enum etm4_kind kind;
    int64_t value, other;
};

struct tuned {
    struct tracker *tracker;
    struct etm4_parser parser;
    bool waits_are_atoms, has_return_stack;
    bool wants_sync, wants_info, wants_marker, had_overflow;
    bool has_context, has_address;
    bool is_walking;  /* the walker's block is where the next atom starts, and nothing is queued */
    bool is_muted;    /* an address now is no branch's target */
    bool is_stranded; /* `address` has no code */
    bool wants_resume, may_pop;
    bool is_past_end;
    uint64_t address; /* of flow, unless it is walking */

    uint64_t returns[RETURN_STACK_SIZE];
    unsigned return_top, return_depth;
    struct queued queue[QUEUE_SIZE];
    unsigned queued;
    uint32_t atoms[256];
};

bool etm4_can_decode(const struct trace_unit *unit)
{
    bool has_a64 = (unit->registers[TRCIDR2] & 31) == 8;
    bool is_known = unit->protocol == ETM_ETE || unit_version(unit) >> 4 == 4;
    return unit_is_v4(unit) && is_known && has_a64 && unit->profile != PROFILE_M &&
           !unit->registers[TRCIDR8];
}

static void stop_walking(struct tuned *tuned)
{
    if (tuned->is_walking)
        tuned->address = tuned->tracker->walker.block->address;
    tuned->is_walking = false;
}

static enum step enqueue(struct tuned *tuned, enum etm4_kind kind, int64_t value, int64_t other)
{
    if (tuned->queued == QUEUE_SIZE)
        return STEP_GIVE_UP;
    stop_walking(tuned);
    tuned->queue[tuned->queued++] = (struct queued){kind, value, other};
    return STEP_ON;
}

static void forget_returns(struct tuned *tuned)
{
    tuned->return_depth = 0;
    tuned->may_pop = false;
}

static void apply_time(struct tuned *tuned, const struct queued *queued)
{
    if (queued->kind == ETM4_MARKER)
        tuned->wants_marker = false;
    else if (queued->kind == ETM4_TIMESTAMP && !tuned->wants_marker)
        tracker_timestamp(tuned->tracker, (uint64_t)queued->value);
    else if (queued->kind == ETM4_CYCLES)
        tracker_cycles(tuned->tracker, (uint64_t)queued->value);
}

static void apply_queue(struct tuned *tuned)
{
    for (const struct queued *queued = tuned->queue; queued < tuned->queue + tuned->queued;
         queued++) {
        if (queued->kind == ETM4_CONTEXT) {
            tracker_context(tuned->tracker, queued->value, queued->other);
            tuned->has_context = true;
        } else if (queued->kind == ETM4_TRACE_ON) {
            if (tuned->had_overflow)
                tracker_lose(tuned->tracker, GAP_OVERFLOW);
            else
                tracker_restart(tuned->tracker);
            tuned->had_overflow = false;
            forget_returns(tuned);
        } else {
            apply_time(tuned, queued);
        }
    }
    tuned->queued = 0;
}

/* Before anything runs. A return with no address went where the return stack says. */
static bool commit(struct tuned *tuned)
{
    if (tuned->may_pop && !tuned->return_depth)
        return false;
    apply_queue(tuned);
    if (!tuned->may_pop)
        return true;
    tuned->return_depth--;
    tuned->address = tuned->returns[--tuned->return_top % RETURN_STACK_SIZE];
    tuned->has_address = true;
    tuned->may_pop = false;
    return true;
}

/* Follows a taken branch in the return stack and, if it is indirect, waits for its target. */
static void note_branch(struct tuned *tuned, const struct block *block)
{
    if (block->branch == BRANCH_CALL && tuned->has_return_stack) {
        tuned->returns[tuned->return_top++ % RETURN_STACK_SIZE] = block->last + 4;
        tuned->return_depth += tuned->return_depth < RETURN_STACK_SIZE;
    }
    if (block->flags & BLOCK_INDIRECT) {
        tuned->has_address = tuned->is_walking = false;
        tuned->may_pop = tuned->has_return_stack;
    }
}

static void strand(struct tuned *tuned, uint64_t address)
{
    tracker_stray(tuned->tracker, address);
    tuned->address = address;
    tuned->is_stranded = true;
    tuned->has_address = tuned->is_walking = false;
}

static bool takes_atom(const struct tuned *tuned, const struct block *block)
{
    if (block->branch == BRANCH_WAYPOINT && block->flags & BLOCK_CONDITIONAL)
        return tuned->waits_are_atoms;
    return block->branch != BRANCH_NONE;
}

/* Any atom, from a walker that is in place. */
static enum step run_atom(struct tuned *tuned, bool taken)
{
    struct tracker *tracker = tuned->tracker;
    struct walker *walker = &tracker->walker;
    uint64_t start = walker->instructions;
    struct block *block = walker->block;
    while (block->count && !takes_atom(tuned, block)) {
        if (walker->instructions - start > RANGE_LIMIT / 32)
            return STEP_GIVE_UP;
        block = blocks_next(walker->blocks, block, false);
        walker_step(walker, block, false);
    }
    if (!block->count) {
        strand(tuned, block->address);
        return STEP_ON;
    }
    tracker_run(tracker, block->count, block->last + 4, taken);
    if (taken)
        note_branch(tuned, block);
    if (!walker->block) { /* it was not taken, and had to be */
        tuned->address = block->last + 4;
        tuned->is_walking = false;
    }
    return STEP_ON;
}

/* Puts the walker where the next atom starts, if that is known and has code. */
static enum step start_walking(struct tuned *tuned)
{
    struct tracker *tracker = tuned->tracker;
    if (tuned->wants_info || tuned->wants_resume || !commit(tuned))
        return STEP_GIVE_UP;
    if (!tuned->has_address || !tuned->has_context)
        return STEP_ON;
    tracker_arrive(tracker, tuned->address, ISA_A64);
    if (tuned->is_past_end)
        return STEP_DONE;
    tuned->is_muted = tuned->is_stranded = false;
    if (!tracker->walker.block)
        strand(tuned, tuned->address);
    else if (tracker->done)
        return STEP_GIVE_UP;
    else
        tuned->is_walking = true;
    return STEP_ON;
}

static inline enum step run_atoms(struct tuned *tuned, uint32_t atoms)
{
    struct walker *walker = &tuned->tracker->walker;
    for (; atoms > 1; atoms >>= 1) {
        bool taken = atoms & 1;
        enum step step;
        if (!tuned->is_walking && ((step = start_walking(tuned)) || !tuned->is_walking))
            return step;
        struct block *block = walker->block, *next = block->next[taken];
        /* Most atoms take a path that has been taken before, within one function. */
        if (next && block->branch == BRANCH_JUMP && (taken || block->flags & BLOCK_CONDITIONAL))
            walker_step(walker, next, taken);
        else if ((step = run_atom(tuned, taken)))
            return step;
    }
    return STEP_ON;
}

/* Runs from `tuned->address` up to `end`. Returns the block of the last instruction; NULL, with
 * nothing done, unless it is all there. */
static const struct block *run_until(struct tuned *tuned, uint64_t end)
{
    struct tracker *tracker = tuned->tracker;
    uint64_t size = end - tuned->address;
    if (size / 4 > RANGE_LIMIT / 32 || tracker_code(tracker, tuned->address).left < size)
        return NULL;
    tracker_arrive(tracker, tuned->address, ISA_A64);
    tracker_run(tracker, size / 4, end, true);
    return blocks_at(tracker->walker.blocks, end - 4, ISA_A64);
}

/* ETE can name a taken branch, in place of the atoms up to it. */
static enum step run_to_source(struct tuned *tuned, uint64_t source)
{
    stop_walking(tuned);
    if (tuned->is_past_end || tuned->may_pop || !commit(tuned) || !tuned->has_address ||
        !tuned->has_context || source < tuned->address)
        return STEP_GIVE_UP;
    const struct block *last = run_until(tuned, source + 4);
    if (!last || last->count != 1 || last->branch == BRANCH_NONE || last->branch == BRANCH_WAYPOINT)
        return STEP_GIVE_UP;
    tuned->address = last->target;
    tuned->is_muted = tuned->is_stranded = false;
    note_branch(tuned, last);
    return STEP_ON;
}

static enum step take_exception(struct tuned *tuned, uint64_t resume, bool with_context)
{
    struct tracker *tracker = tuned->tracker;
    stop_walking(tuned);
    tuned->wants_resume = false;
    if (tuned->is_past_end || (tuned->may_pop && tuned->parser.resumes_at_target) || !commit(tuned))
        return STEP_GIVE_UP;
    if (with_context) {
        tracker_context(tracker, tuned->parser.context_id, tuned->parser.vmid);
        tuned->has_context = true;
    }
    if (tuned->parser.resumes_at_target) {
        tuned->address = resume;
        tuned->has_address = true;
        tuned->is_stranded = false;
    }
    if (!tuned->has_context || !(tuned->has_address || tuned->is_stranded))
        return STEP_GIVE_UP;
    if (tuned->address < resume && !tracker_code(tracker, tuned->address).left) {
        strand(tuned, tuned->address);
    } else if (tuned->address < resume) {
        if (!run_until(tuned, resume))
            return STEP_GIVE_UP;
        tuned->address = resume;
    }
    tracker_arrive(tracker, resume, ISA_A64);
    tracker_exception(tracker, tuned->parser.exception, resume);
    tuned->is_muted = false;
    return STEP_ON;
}

static enum step take_address(struct tuned *tuned, bool with_context)
{
    const struct etm4_parser *parser = &tuned->parser;
    if (tuned->wants_resume)
        return take_exception(tuned, parser->addresses[0], with_context);
    if (!tuned->is_muted)
        tracker_land(tuned->tracker, parser->addresses[0], ISA_A64);
    tuned->address = parser->addresses[0];
    tuned->has_address = true;
    tuned->is_walking = tuned->is_stranded = tuned->may_pop = false;
    return with_context ? enqueue(tuned, ETM4_CONTEXT, parser->context_id, parser->vmid) : STEP_ON;
}

static void take_overflow(struct tuned *tuned)
{
    for (unsigned i = 0; i < tuned->queued; i++)
        apply_time(tuned, &tuned->queue[i]);
    tuned->queued = 0;
    tracker_lose(tuned->tracker, GAP_OVERFLOW);
    tuned->had_overflow = tuned->is_muted = tuned->wants_sync = tuned->wants_info = true;
    tuned->has_address = tuned->has_context = tuned->is_walking = tuned->is_stranded = false;
}

static enum step take_packet(struct tuned *tuned, enum etm4_kind kind)
{
    const struct etm4_parser *parser = &tuned->parser;
    bool is_address = kind == ETM4_ADDRESS || kind == ETM4_ADDRESS_AND_CONTEXT;
    if ((tuned->wants_resume && !is_address) || (tuned->wants_sync && kind != ETM4_SYNC) ||
        (tuned->wants_info && kind != ETM4_SYNC && kind != ETM4_TRACE_INFO))
        return STEP_GIVE_UP;
    switch (kind) {
    case ETM4_UNKNOWN:
        return STEP_GIVE_UP;
    case ETM4_NOTHING:
        break;
    case ETM4_SYNC:
        tuned->wants_sync = false;
        break;
    case ETM4_TRACE_INFO:
        tuned->wants_info = tuned->tracker->has_id = false;
        forget_returns(tuned);
        break;
    case ETM4_OVERFLOW:
        take_overflow(tuned);
        break;
    case ETM4_TRACE_ON:
        tuned->is_muted = true;
        return enqueue(tuned, kind, 0, 0);
    case ETM4_EXCEPTION_RETURN:
    case ETM4_MARKER:
        return enqueue(tuned, kind, 0, 0);
    case ETM4_TIMESTAMP:
        return enqueue(tuned, kind, (int64_t)parser->timestamp, 0);
    case ETM4_CYCLES:
        return enqueue(tuned, kind, tuned->is_past_end ? 0 : parser->cycles, 0);
    case ETM4_CONTEXT:
        return enqueue(tuned, kind, parser->context_id, parser->vmid);
    case ETM4_ADDRESS:
    case ETM4_ADDRESS_AND_CONTEXT:
        return take_address(tuned, kind != ETM4_ADDRESS);
    case ETM4_SOURCE_ADDRESS:
        return run_to_source(tuned, parser->addresses[0]);
    case ETM4_EXCEPTION:
        tuned->wants_resume = tuned->is_muted = true;
        break;
    }
    return STEP_ON;
}

/* Takes the packets that start in the first `size` bytes. */
static enum step take_packets(struct tuned *tuned, struct cursor *bytes, size_t size)
{
    enum step step = STEP_ON;
    for (size_t end = bytes->left - size; !step && bytes->left > end;) {
        uint32_t atoms = tuned->atoms[*bytes->at];
        if (atoms) {
            cursor_u8(bytes);
            step = run_atoms(tuned, atoms);
        } else {
            enum etm4_kind kind = etm4_read_packet(&tuned->parser, bytes);
            if (bytes->overrun) /* versions of OpenCSD differ on the times before a cut packet */
                return tuned->queued ? STEP_GIVE_UP : STEP_DONE;
            stop_walking(tuned);
            step = take_packet(tuned, kind);
        }
    }
    return step;
}

/* Gives the window from the first sync on, and counts the bytes before it. */
static bool find_sync(const struct trace_unit *unit, struct piece_reader *reader, uint64_t *passed,
                      struct cursor *bytes)
{
    size_t size, keep = 0;
    const uint8_t *sync = unit_sync(unit, &size);
    while (piece_reader_next(reader, keep)) {
        const struct buffer *window = &reader->window;
        const uint8_t *found = memmem(window->bytes, window->size, sync, size);
        keep = found ? (size_t)(window->bytes + window->size - found) : LESSER(window->size, size);
        *passed += window->size - keep;
        *bytes = cursor_of(found, keep);
        if (found)
            return true;
    }
    return false;
}

/* Of the packets after the last instruction, only times count, and none after a restart. */
static void finish(struct tuned *tuned)
{
    for (unsigned i = 0; i < tuned->queued; i++) {
        enum etm4_kind kind = tuned->queue[i].kind;
        if (kind == ETM4_TRACE_ON || kind == ETM4_EXCEPTION_RETURN)
            break;
        apply_time(tuned, &tuned->queue[i]);
    }
    if (tuned->had_overflow)
        tracker_lose(tuned->tracker, GAP_OVERFLOW);
}

bool etm4_decode_tuned(struct tracker *tracker, struct piece_reader *reader)
{
    const struct trace_unit *unit = tracker->unit;
    struct tuned tuned = {
        .tracker = tracker,
        .parser.unit = unit,
        .waits_are_atoms =
            unit->registers[TRCIDR2] & TRCIDR2_WAITS_ARE_ATOMS && unit_version(unit) >= 0x43,
        .has_return_stack = unit->registers[TRCCONFIGR] & TRCCONFIGR_RETURN_STACK,
        .wants_marker =
            unit->registers[TRCIDR0] & TRCIDR0_TIMESTAMP_MARKER && unit_version(unit) >= 0x51,
        .wants_info = true,
    };
    etm4_list_atoms(tuned.atoms);
    uint64_t offset = 0, length = tracker->piece->end - tracker->piece->start;
    struct cursor bytes;
    if (!find_sync(unit, reader, &offset, &bytes))
        return false;
    /* When its return stack runs dry, OpenCSD drops all of that packet. */
    tracker->interpolator.is_provisional = tuned.has_return_stack;
    enum step step = STEP_ON;
    for (bool is_last = false; !step && (bytes.left || !is_last);) {
        if (!is_last && bytes.left <= ETM4_PACKET_LIMIT) {
            interpolator_confirm(&tracker->interpolator);
            is_last = !piece_reader_next(reader, bytes.left);
            bytes = cursor_of(reader->window.bytes, reader->window.size);
            continue;
        }
        size_t before = bytes.left, size = is_last ? bytes.left : bytes.left - ETM4_PACKET_LIMIT;
        tuned.is_past_end = offset >= length;
        if (tuned.is_past_end)
            stop_walking(&tuned);
        step =
            take_packets(&tuned, &bytes, tuned.is_past_end ? size : LESSER(size, length - offset));
        offset += before - bytes.left;
    }
    if (step == STEP_GIVE_UP)
        return false;
    interpolator_confirm(&tracker->interpolator);
    tracker->interpolator.is_provisional = false;
    if (step == STEP_ON || bytes.overrun)
        finish(&tuned);
    return true;
}
