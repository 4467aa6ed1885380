/* Decodes MTB records. Between one record's destination and the next one's source, flow went
 * straight on, so every branch on the way was not taken. A span is a run of records, by their
 * indexes. */
#include "base/memory.h"
#include "decode/coresight/interpolate_time.h"
#include "decode/coresight/mtb.h"
#include "decode/storage.h"
#include "decode/walker.h"

enum {
    SPAN_RECORDS = 8192,
    /* A longer way with no branch taken means that the records do not belong to this code. */
    MAX_STRAIGHT_BYTES = 1 << 18,
};

struct mtb_decoder {
    struct walker walker;
    struct interpolator interpolator;
    const struct mtb_trace *trace;
    struct functions *functions;
};

static void *decoder_new(const struct decoder_options *options)
{
    struct mtb_decoder *decoder = xcalloc(1, sizeof *decoder);
    walker_init(&decoder->walker, options);
    interpolator_init(&decoder->interpolator, options->recording);
    decoder->trace = options->recording->mtb;
    decoder->functions = options->functions;
    return decoder;
}

static void decoder_free(void *opaque)
{
    struct mtb_decoder *decoder = opaque;
    walker_release(&decoder->walker);
    interpolator_release(&decoder->interpolator);
    free(decoder);
}

static bool ends_in_branch(const struct block *block)
{
    return block->branch != BRANCH_NONE && block->branch != BRANCH_WAYPOINT;
}

/* Goes straight on to the block that holds `address`. Where it cannot, flow starts afresh there. */
static void run_to_block(struct walker *walker, uint32_t address)
{
    for (struct block *block; (block = walker->block) && block->address != address;) {
        uint32_t count;
        bool is_ahead = block->count && address - block->address < MAX_STRAIGHT_BYTES;
        if (is_ahead && address <= block->last &&
            blocks_count_until(walker->blocks, block, address, &count))
            return;
        if (is_ahead && address > block->last &&
            (!ends_in_branch(block) || blocks_can_fall_through(walker->blocks, block)))
            walker_step(walker, blocks_next(walker->blocks, block, false), false);
        else
            walker_fail(walker);
    }
    if (!walker->block)
        walker_arrive(walker, address, ISA_THUMB);
}

/* Leaves the walker in a block that ends with the branch at `address`, or else in a gap. */
static bool run_to_branch(struct walker *walker, uint32_t address)
{
    run_to_block(walker, address);
    const struct block *block = walker->block;
    if (block && (!block->count || block->last != address || !ends_in_branch(block)))
        walker_fail(walker);
    return walker->block;
}

static void take_branch(struct walker *walker, struct mtb_record record)
{
    if (run_to_branch(walker, record.from) && !(walker->block->flags & BLOCK_INDIRECT) &&
        walker->block->target != record.to)
        walker_fail(walker);
    if (walker->block)
        walker_step(walker, blocks_at(walker->blocks, record.to, ISA_THUMB), true);
    else
        walker_arrive(walker, record.to, ISA_THUMB);
}

/* `target` is 0 for a tail chain, or if the trace ends first. */
static void leave_handler(struct walker *walker, uint32_t branch, uint32_t target)
{
    if (!run_to_branch(walker, branch))
        return;
    struct block *next = target ? blocks_at(walker->blocks, target, ISA_THUMB) : NULL;
    struct flow_event event = walker_describe(walker->blocks, walker->block, next, true);
    event.kind = FLOW_EXCEPTION_RETURN;
    walker->instructions += walker->block->count;
    walker->block = next;
    walker_emit(walker, event);
}

/* A handler that several exceptions share does not say which one came. One that a HardFault has is
 * the firmware's default, and reaching it is a crash. */
static void enter_handler(struct mtb_decoder *decoder, uint32_t resume, uint32_t handler)
{
    struct walker *walker = &decoder->walker;
    uint32_t count = 0;
    if (resume)
        run_to_block(walker, resume);
    if (walker->block && blocks_count_until(walker->blocks, walker->block, resume, &count))
        walker->instructions += count;
    unsigned exception = mtb_exception_of(decoder->trace, handler);
    bool is_fault = cortex_m_is_fault(exception) ||
                    (handler && handler == decoder->trace->vectors.handlers[CORTEX_M_HARD_FAULT]);
    struct short_text name =
        exception ? cortex_m_exception_name(exception) : (struct short_text){"[exception]"};
    walker_emit(walker, (struct flow_event){
                            .kind = FLOW_EXCEPTION,
                            .detail = is_fault ? EXCEPTION_FAULT : EXCEPTION_PLAIN,
                            .from = resume,
                            .from_function = walker->block ? walker->block->function : 0,
                            .to_function = functions_of_name(decoder->functions, name.text)});
    walker_arrive(walker, handler, ISA_THUMB);
}

static void follow_record(struct mtb_decoder *decoder, size_t index)
{
    const struct mtb_trace *trace = decoder->trace;
    struct walker *walker = &decoder->walker;
    struct mtb_record record = mtb_record_at(trace, index);
    if (record.is_first && index)
        walker_lose(walker, GAP_LOST);
    if (record.kind == MTB_BRANCH) {
        take_branch(walker, record);
    } else if (record.kind == MTB_LEAVE) {
        struct mtb_record next = mtb_record_at(trace, index + 1);
        leave_handler(walker, record.from, next.kind == MTB_RESUME && !next.is_first ? next.to : 0);
    } else if (record.kind == MTB_EXCEPTION) {
        enter_handler(decoder, record.from, record.to);
    } else if (record.kind == MTB_TAIL_CHAIN) {
        walker->block = NULL;
        enter_handler(decoder, 0, record.to);
    } else if (!walker->block) {
        walker_arrive(walker, record.to, ISA_THUMB);
    }
}

static uint64_t decode(void *opaque, const struct span *span, struct flow_buffer *out)
{
    struct mtb_decoder *decoder = opaque;
    struct walker *walker = &decoder->walker;
    walker_begin(walker, &decoder->interpolator.held, 0);
    interpolator_begin(&decoder->interpolator, out, 0, UINT64_MAX, 0);
    blocks_use_process(walker->blocks, -1, UINT64_MAX - 1);
    walker_switch(walker, -1, FLOW_CORE_THREAD, 0);
    if (span->start)
        walker_arrive(walker, mtb_record_at(decoder->trace, span->start - 1).to, ISA_THUMB);
    for (size_t index = span->start; index < span->end; index++)
        follow_record(decoder, index);
    if (span->end == decoder->trace->count)
        walker_emit(walker,
                    (struct flow_event){.kind = FLOW_OFF,
                                        .from = walker->block ? walker->block->address : 0});
    walker_emit(walker, (struct flow_event){.kind = FLOW_END});
    interpolator_end(&decoder->interpolator, walker->instructions);
    return 0;
}

static bool plan(const struct decoder_options *options, struct span_list *list,
                 struct warnings *warnings, struct error *error)
{
    const struct recording *recording = options->recording;
    const struct mtb_trace *trace = recording->mtb;
    if (!recording->storage->images.count) {
        error_format(error, "%s cannot be decoded without its firmware", recording->name);
        return error_hint(error, "pass it with --image FILE");
    }
    if (!trace->vectors.count && memchr(trace->kinds, MTB_EXCEPTION, trace->count))
        warnings_add(warnings, "pass the image that holds it with --image",
                     "the firmware has no vector table, so exceptions have no names, and tail "
                     "chains are not told from returns");
    for (size_t start = 0, end; start < trace->count; start = end) {
        end = LESSER(start + SPAN_RECORDS, trace->count);
        while (end < trace->count && trace->kinds[end - 1] != MTB_BRANCH)
            end++;
        vector_push(&list->spans, (struct span){.start = start, .end = end});
    }
    list->is_counted = true;
    return true;
}

const struct protocol mtb_protocol = {plan, decoder_new, decode, decoder_free};
