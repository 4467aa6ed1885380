#include "query/replay/span_code.h"

#include "base/memory.h"
#include "image/code_bytes.h"
#include "reconstruct/builder.h"

enum {
    KEPT_SPANS = 8,
    BATCH_EVENTS = 1024,
};

struct span_codes {
    struct flow_buffer buffer;
    struct flow_event batch[BATCH_EVENTS];
    const struct store *store;
    struct watches *watches;
    struct spans *spans;
    struct span_code kept[KEPT_SPANS];
    uint64_t uses;

    /* While a span is decoded. */
    struct span_code *code;
    struct ran_block next; /* with no address while flow is off */
    uint64_t thread;
    struct flow_mark stop; /* where flow last stopped, if nothing has run since */
};

static void end_block(struct span_codes *codes, const struct flow_event *event)
{
    struct ran_block block = codes->next;
    block.count = (uint32_t)LESSER(event->instructions - block.first, UINT16_MAX);
    block.is_branch =
        (event->kind <= FLOW_BRANCH || event->kind == FLOW_EXCEPTION_RETURN) && event->size;
    bool has_end = block.is_branch || event->kind == FLOW_EXCEPTION;
    block.size = (uint16_t)LESSER(has_end ? event->from - block.address : UINT16_MAX, UINT16_MAX);
    if (block.address && block.count) {
        vector_push(&codes->code->blocks, block);
        codes->stop.address = 0;
    }
}

static void take_event(struct span_codes *codes, const struct flow_event *event)
{
    uint64_t time = codes->spans->list.spans.items[codes->code->span].origin + event->time;
    end_block(codes, event);
    struct flow_mark mark = {event->instructions, codes->thread, .address = event->from,
                             .time = time};
    if ((event->kind == FLOW_THREAD || event->kind == FLOW_END) && codes->stop.address) {
        vector_push(&codes->code->marks, codes->stop);
        codes->stop.address = 0;
    }
    if (event->kind == FLOW_THREAD) {
        codes->thread = flow_thread_key(&event->thread);
        codes->code->fragment = event->thread.fragment;
    } else if (event->kind == FLOW_GAP) {
        mark.gap = event->to_function;
        vector_push(&codes->code->marks, mark);
        codes->stop.address = 0;
    } else if (event->kind == FLOW_EXCEPTION && !(event->flags & (FLOW_SYSCALL | FLOW_NO_FRAME)) &&
               event->from) {
        mark.is_fault = event->detail == EXCEPTION_FAULT;
        if (mark.is_fault)
            vector_push(&codes->code->marks, mark);
        else if (!codes->stop.address)
            codes->stop = mark;
    }
    bool goes_on = event->kind <= FLOW_BRANCH || event->kind == FLOW_EXCEPTION_RETURN ||
                   event->kind == FLOW_ON;
    codes->next = (struct ran_block){event->instructions,
                                     goes_on                           ? event->to
                                     : event->kind == FLOW_TRANSACTION ? event->from
                                                                       : 0,
                                     .time = time};
}

static void drain(struct flow_buffer *buffer)
{
    for (const struct flow_event *event = buffer->start; event < buffer->next; event++)
        take_event((struct span_codes *)buffer, event);
    buffer->next = buffer->start;
}

struct span_codes *span_codes_new(const struct store *store)
{
    struct span_codes *codes = xcalloc(1, sizeof *codes);
    codes->buffer =
        (struct flow_buffer){codes->batch, codes->batch, codes->batch + BATCH_EVENTS, drain};
    codes->store = store;
    struct decoder_options options = store->spans->options;
    options.watches = codes->watches = builder_watches_for_everything(options.recording);
    struct error never; /* only planning can fail */
    codes->spans = spans_new(&options, NULL, &store->spans->list, NULL, &never);
    return codes;
}

void span_codes_free(struct span_codes *codes)
{
    for (size_t i = 0; i < KEPT_SPANS; i++) {
        vector_free(&codes->kept[i].blocks);
        vector_free(&codes->kept[i].marks);
    }
    spans_free(codes->spans);
    watches_free(codes->watches);
    free(codes);
}

const struct span_code *span_codes_get(struct span_codes *codes, size_t span)
{
    struct span_code *code = codes->kept;
    for (struct span_code *each = codes->kept; each < codes->kept + KEPT_SPANS; each++) {
        if (each->last_use && each->span == span) {
            each->last_use = ++codes->uses;
            return each;
        }
        code = each->last_use < code->last_use ? each : code;
    }
    code->span = span;
    code->last_use = ++codes->uses;
    code->blocks.count = code->marks.count = 0;
    codes->code = code;
    codes->next.address = codes->stop.address = 0;
    spans_decode(codes->spans, 0, span, &codes->buffer);
    return code;
}

static bool list_as(const struct ran_block *block, const struct address_space *space,
                    uint64_t code_time, enum isa isa, uint64_t *addresses)
{
    uint64_t address = block->address;
    bool fits = isa != ISA_A32 || address % 4 == 0;
    for (uint32_t i = 0; i < block->count; i++) {
        uint8_t bytes[INSTRUCTION_MAX_SIZE];
        struct instruction instruction = {0};
        size_t size = code_bytes_join(space, code_time, address, bytes, sizeof bytes);
        fits &= instruction_decode(isa, cursor_of(bytes, size), address, &instruction);
        addresses[i] = address;
        address += i + 1 < block->count || !block->is_branch ? instruction.size : 0;
    }
    return fits && (block->size == UINT16_MAX || address - block->address == block->size);
}

static enum machine machine_at(const struct address_space *space, uint64_t code_time,
                               uint64_t address, enum machine usual)
{
    const struct mapping *mapping = address_space_find(space, address, code_time);
    const struct image *image = mapping ? mapping_code(mapping).image : NULL;
    return image && image_machine(image) ? image_machine(image) : usual;
}

/* Flow does not say which of a machine's instruction sets ran, but seldom do both fit. */
enum isa ran_block_list(const struct ran_block *block, const struct address_space *space,
                        uint64_t code_time, enum machine machine, uint64_t *addresses)
{
    machine = machine_at(space, code_time, block->address, machine);
    enum isa likely = machine == MACHINE_X86_64  ? ISA_X86_64
                      : machine == MACHINE_X86   ? ISA_X86_32
                      : machine == MACHINE_ARM64 ? ISA_A64
                                                 : ISA_THUMB;
    enum isa other = likely == ISA_THUMB ? ISA_A32 : likely == ISA_X86_64 ? ISA_X86_32 : likely;
    if (list_as(block, space, code_time, likely, addresses))
        return likely;
    if (list_as(block, space, code_time, other, addresses))
        return other;
    list_as(block, space, code_time, likely, addresses);
    return likely;
}
