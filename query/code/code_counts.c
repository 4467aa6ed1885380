/* 1. Workers decode the spans with every block reported, and tally the blocks.
 * 2. Each block adds its count at its first address, and takes it away after its last.
 * 3. The running sum of those, by address, is how often each instruction ran. */
#include "query/code/code_counts.h"

#include "base/memory.h"
#include "base/sorted.h"
#include "query/code/block_tally.h"
#include "reconstruct/builder.h"

struct counting {
    const struct query *query;
    struct spans *spans;
    struct window_stretches window; /* with a filter */
    struct block_tally *tallies;    /* by worker */
};

static void count_span(void *context, unsigned worker, void *job)
{
    struct counting *counting = context;
    size_t span = (size_t)((struct span *)job - counting->spans->list.spans.items);
    struct stretch_finder finder = {0};
    if (counting->window.has_span)
        finder = window_stretches_in(&counting->window, (uint32_t)span);
    block_tally_add_span(&counting->tallies[worker], counting->query, counting->spans, worker, span,
                         counting->window.has_span ? &finder : NULL);
}

static void count_spans(struct counting *counting)
{
    struct work_queue *queue =
        work_queue_new(counting->spans->workers, (struct work){count_span, NULL, counting, 4});
    for (size_t span = 0; span < counting->spans->list.spans.count; span++) {
        if (counting->window.has_span && !counting->window.has_span[span])
            continue;
        if (work_queue_is_full(queue))
            work_queue_take(queue);
        work_queue_add(queue, &counting->spans->list.spans.items[span]);
    }
    while (work_queue_take(queue))
        continue;
    work_queue_free(queue);
}

/* Where a block ends in this instruction set; 0 if it does not decode. */
static uint64_t end_of(const struct tallied_block *block, enum isa isa)
{
    uint64_t address = block->start - block->bias;
    struct instruction instruction;
    for (uint32_t i = 0; i < block->instructions; i++, address += instruction.size)
        if (!instruction_decode(isa, image_bytes_at(block->image, address), address, &instruction))
            return 0;
    return address;
}

struct merging {
    struct code_counts *counts;
    struct map places; /* by image: an index, plus 1 */
    VECTOR(int64_t)
    a32_lead; /* by that index: blocks that fit only A32, less those that fit only Thumb */
};

static size_t place_of(struct merging *merging, const struct tallied_block *block)
{
    static const enum isa isas[] = {[MACHINE_UNKNOWN] = ISA_X86_64,
                                    [MACHINE_X86] = ISA_X86_32,
                                    [MACHINE_X86_64] = ISA_X86_64,
                                    [MACHINE_ARM] = ISA_THUMB,
                                    [MACHINE_ARM64] = ISA_A64};
    if (!map_get(&merging->places, (uintptr_t)block->image, 0)) {
        vector_push(
            &merging->counts->images,
            (struct image_counts){.image = block->image, .isa = isas[image_machine(block->image)]});
        map_set(&merging->places, (uintptr_t)block->image, 0, merging->counts->images.count);
    }
    return map_get(&merging->places, (uintptr_t)block->image, 0) - 1;
}

static void vote_on_isa(struct merging *merging, const struct tallied_block *block)
{
    size_t place = place_of(merging, block);
    vector_cover(&merging->a32_lead, place);
    uint64_t end = block->start - block->bias + block->last + block->size;
    if (block->size && image_machine(block->image) == MACHINE_ARM)
        merging->a32_lead.items[place] +=
            (int64_t)(block->count - block->cut_short) *
            ((end_of(block, ISA_A32) == end) - (end_of(block, ISA_THUMB) == end));
}

static void add_block(struct image_counts *counts, const struct tallied_block *block)
{
    uint64_t start = block->start - block->bias;
    uint64_t end = block->size ? start + block->last + block->size : end_of(block, counts->isa);
    if (end <= start)
        return;
    vector_push(&counts->steps, (struct count_step){start, block->count});
    vector_push(&counts->steps, (struct count_step){end, -block->count});
    if (block->size)
        vector_push(&counts->branches,
                    (struct branch_count){start + block->last,
                                          block->count - block->cut_short - block->not_taken,
                                          block->not_taken});
}

static void add_tally(struct merging *merging, const struct block_tally *tally)
{
    VECTOR_EACH (block, &tally->blocks)
        if (block->image)
            add_block(&merging->counts->images.items[place_of(merging, block)], block);
    VECTOR_EACH (call, &tally->calls) {
        const struct tallied_block *block = &tally->blocks.items[call->block];
        if (block->image && call->image)
            vector_push(&merging->counts->images.items[place_of(merging, block)].calls,
                        (struct call_count){block->start - block->bias + block->last, call->count,
                                            call->image, call->callee});
    }
}

/* Every kind of count begins with its address. */
static int compare_addresses(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int compare_images(const struct image *a, const struct image *b)
{
    int order = strcmp(image_path(a), image_path(b));
    return order ? order
                 : strcmp(build_id_text(image_build_id(a)).text,
                          build_id_text(image_build_id(b)).text);
}

static int compare_calls(const void *left, const void *right)
{
    const struct call_count *a = left, *b = right;
    return a->address != b->address ? COMPARE(a->address, b->address)
           : a->callee != b->callee ? COMPARE(a->callee, b->callee)
                                    : compare_images(a->callee_image, b->callee_image);
}

static int compare_image_counts(const void *left, const void *right)
{
    return compare_images(((const struct image_counts *)left)->image,
                          ((const struct image_counts *)right)->image);
}

static void sum_up(struct image_counts *counts)
{
    vector_sort(&counts->steps, compare_addresses);
    size_t kept = 0;
    uint64_t sum = 0;
    VECTOR_EACH (step, &counts->steps) {
        sum += step->count;
        kept -= kept && counts->steps.items[kept - 1].address == step->address;
        counts->steps.items[kept++] = (struct count_step){step->address, sum};
    }
    counts->steps.count = kept;

    vector_sort(&counts->branches, compare_addresses);
    kept = 0;
    VECTOR_EACH (branch, &counts->branches) {
        if (kept && counts->branches.items[kept - 1].address == branch->address) {
            counts->branches.items[kept - 1].taken += branch->taken;
            counts->branches.items[kept - 1].not_taken += branch->not_taken;
        } else {
            counts->branches.items[kept++] = *branch;
        }
    }
    counts->branches.count = kept;

    vector_sort(&counts->calls, compare_calls);
    kept = 0;
    VECTOR_EACH (call, &counts->calls) {
        if (kept && compare_calls(&counts->calls.items[kept - 1], call) == 0)
            counts->calls.items[kept - 1].count += call->count;
        else
            counts->calls.items[kept++] = *call;
    }
    counts->calls.count = kept;
}

static void merge(struct code_counts *counts, const struct block_tally *tallies, unsigned count)
{
    struct merging merging = {.counts = counts};
    for (unsigned i = 0; i < count; i++)
        VECTOR_EACH (block, &tallies[i].blocks)
            if (block->image)
                vote_on_isa(&merging, block);
    for (size_t i = 0; i < merging.a32_lead.count; i++)
        if (merging.a32_lead.items[i] > 0)
            counts->images.items[i].isa = ISA_A32;
    for (unsigned i = 0; i < count; i++)
        add_tally(&merging, &tallies[i]);
    VECTOR_EACH (image, &counts->images)
        sum_up(image);
    vector_sort(&counts->images, compare_image_counts);
    map_free(&merging.places);
    vector_free(&merging.a32_lead);
}

void code_counts_make(struct code_counts *counts, const struct query *query)
{
    const struct spans *known = query->store->spans;
    struct decoder_options options = known->options;
    options.watches = builder_watches_for_everything(options.recording);
    unsigned workers = workers_count(known->workers);
    struct warnings repeated = {0};
    struct error never; /* the spans are planned already */
    struct counting counting = {
        .query = query,
        .spans = spans_new(&options, known->workers, &known->list, &repeated, &never),
        .tallies = xcalloc(workers, sizeof *counting.tallies)};
    if (view_is_filtered(&query->view))
        window_stretches_read(&counting.window, query->store, &query->plan);
    count_spans(&counting);
    spans_free(counting.spans);
    *counts = (struct code_counts){0};
    merge(counts, counting.tallies, workers);
    for (unsigned i = 0; i < workers; i++)
        block_tally_free(&counting.tallies[i]);
    free(counting.tallies);
    window_stretches_free(&counting.window);
    watches_free(options.watches);
    warnings_free(&repeated);
}

void code_counts_free(struct code_counts *counts)
{
    VECTOR_EACH (image, &counts->images) {
        vector_free(&image->steps);
        vector_free(&image->branches);
        vector_free(&image->calls);
    }
    vector_free(&counts->images);
}

uint64_t image_counts_at(const struct image_counts *counts, uint64_t address)
{
    size_t passed = COUNT_UP_TO(&counts->steps, address, address);
    return passed ? counts->steps.items[passed - 1].count : 0;
}

struct branch_count image_counts_branch(const struct image_counts *counts, uint64_t address)
{
    size_t passed = COUNT_UP_TO(&counts->branches, address, address);
    return passed && counts->branches.items[passed - 1].address == address
               ? counts->branches.items[passed - 1]
               : (struct branch_count){.address = address};
}

void image_counts_each_instruction(const struct image_counts *counts, instruction_visitor *visit,
                                   void *context)
{
    struct instruction instruction;
    for (size_t i = 0; i + 1 < counts->steps.count; i++) {
        const struct count_step *step = &counts->steps.items[i];
        for (uint64_t at = step->address;
             step->count && at < step[1].address &&
             instruction_decode(counts->isa, image_bytes_at(counts->image, at), at, &instruction);
             at += instruction.size)
            visit(context, at, step->count);
    }
}
