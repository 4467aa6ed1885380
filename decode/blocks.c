#include "decode/blocks.h"

#include "base/files/file.h"
#include "base/map.h"
#include "base/memory.h"
#include "image/code_bytes.h"
#include "image/isa/stack_moves.h"
#include "image/isa/syscall_sites.h"

#include <inttypes.h>

enum {
    PAGE_BLOCKS = 1024,
    MAX_BLOCKS = 400000,
    MAX_BLOCK_INSTRUCTIONS = 1024,
};

/* An image at a bias, a piece of one, or a mapping that lacks its code. */
struct placement {
    struct mapped_code code;
    const struct watch_list *watches;
    uint32_t gap_description;
};

struct block_store {
    struct decoder_options options;
    const struct address_space *space;
    uint64_t time;
    VECTOR(struct placement) placements;
    struct map placement_ids, by_address;
    struct map straddling; /* blocks, by address and `found_in` */
    struct map counts;     /* of blocks_count_until plus one, by block and address */
    struct map syscalls;   /* of blocks_name_syscall, by block and end */
    VECTOR(struct block *) pages;
    size_t count;
};

struct blocks *blocks_new(const struct decoder_options *options)
{
    struct blocks *blocks = xcalloc(1, sizeof *blocks);
    blocks->store = xcalloc(1, sizeof *blocks->store);
    blocks->store->options = *options;
    blocks_use_process(blocks, -1, 0);
    return blocks;
}

static void forget(struct block_store *store)
{
    VECTOR_EACH (page, &store->pages)
        free(*page);
    vector_free(&store->pages);
    vector_free(&store->placements);
    map_free(&store->placement_ids);
    map_free(&store->by_address);
    map_free(&store->straddling);
    map_free(&store->counts);
    map_free(&store->syscalls);
    store->count = 0;
}

void blocks_free(struct blocks *blocks)
{
    forget(blocks->store);
    free(blocks->store);
    free(blocks);
}

bool blocks_trim(struct blocks *blocks)
{
    if (blocks->store->count < MAX_BLOCKS && blocks->visit < UINT32_MAX / 2)
        return false;
    forget(blocks->store);
    memset(blocks->shortcuts, 0, sizeof blocks->shortcuts);
    blocks->visit = 0;
    return true;
}

uint64_t blocks_use_process(struct blocks *blocks, int32_t pid, uint64_t time)
{
    struct block_store *store = blocks->store;
    store->space = recording_space(store->options.recording, pid, time);
    store->time = time;
    struct address_epoch epoch = address_space_epoch(store->space, time);
    blocks->epoch = epoch.id;
    return epoch.until;
}

struct mapped_code blocks_code_at(const struct blocks *blocks, uint64_t address)
{
    const struct block_store *store = blocks->store;
    const struct mapping *mapping = address_space_find(store->space, address, store->time);
    return mapping ? mapping_code(mapping) : (struct mapped_code){0};
}

static uint32_t placement_at(struct block_store *store, uint64_t address, uint64_t *mapping_end)
{
    const struct mapping *mapping = address_space_find(store->space, address, store->time);
    struct mapped_code code = mapping ? mapping_code(mapping) : (struct mapped_code){0};
    *mapping_end = code.end;
    uint64_t key = code.image && !code.is_piece ? (uintptr_t)code.image : (uintptr_t)mapping;
    uint64_t known = map_get(&store->placement_ids, key, code.bias);
    if (known)
        return (uint32_t)known - 1;
    struct placement placement = {.code = code};
    if (code.image)
        placement.watches = watches_of_image(store->options.watches, code.image);
    vector_push(&store->placements, placement);
    map_set(&store->placement_ids, key, code.bias, store->placements.count);
    return (uint32_t)store->placements.count - 1;
}

/* Reads instructions up to a branch, or until `room` bytes are used. */
static void read_instructions(struct block *block, struct cursor code, uint64_t room)
{
    struct instruction instruction;
    for (uint64_t at = block->address;
         at - block->address < room && block->count < MAX_BLOCK_INSTRUCTIONS &&
         instruction_decode(block->isa, code, at, &instruction);
         at += instruction.size) {
        cursor_bytes(&code, instruction.size);
        block->count++;
        block->last = at;
        block->size = instruction.size;
        if (instruction.branch != BRANCH_NONE) {
            block->branch = instruction.branch;
            block->target = instruction.target;
            block->target_isa = instruction.target_isa;
            block->flags |= (instruction.conditional ? BLOCK_CONDITIONAL : 0) |
                            (instruction.indirect ? BLOCK_INDIRECT : 0);
            return;
        }
    }
    if (!block->count)
        block->flags |= BLOCK_INVALID;
}

/* Reads an instruction that its mapping cuts short. If the rest is missing, so is the code. */
static void read_straddling(struct block_store *store, struct block *block)
{
    uint8_t bytes[INSTRUCTION_MAX_SIZE] = {0};
    size_t size = code_bytes_join(store->space, store->time, block->address, bytes, sizeof bytes);
    block->flags = (block->flags & ~BLOCK_INVALID) | BLOCK_STRADDLES;
    read_instructions(block, cursor_of(bytes, size), 1);
    struct instruction padded;
    if (!block->count &&
        instruction_decode(block->isa, cursor_of(bytes, sizeof bytes), block->address, &padded))
        block->flags = BLOCK_NO_CODE | BLOCK_STRADDLES;
}

/* A switch of stacks must be seen even if it looks like a plain return or stays in its function. */
static bool moves_stack(const struct block *block, const struct mapped_code *code)
{
    if ((block->branch != BRANCH_RETURN && block->branch != BRANCH_JUMP) || block->address >> 63)
        return false;
    enum stack_move move = stack_move_before(code->image, block->isa, block->last - code->bias);
    return move == STACK_SWAPPED || (move == STACK_LOADED && block->branch == BRANCH_JUMP);
}

/* A whole image's placement stands for all its mappings, so its own bounds mean nothing. */
static struct cursor bytes_at(const struct mapped_code *code, uint64_t address)
{
    return code->image && !code->is_piece ? image_bytes_at(code->image, address - code->bias)
                                          : code_bytes_in(code, address);
}

static void build(struct block_store *store, struct block *block, uint64_t mapping_end)
{
    const struct placement *placement = &store->placements.items[block->placement];
    const struct image *image = placement->code.image;
    uint64_t linked = block->address - placement->code.bias;
    struct cursor code = bytes_at(&placement->code, block->address);
    if (!code.left) {
        block->flags = BLOCK_NO_CODE;
        return;
    }

    uint64_t edge;
    const struct watch *watch = watch_list_find(placement->watches, WATCH_BRANCHES, linked, &edge);
    if (watch) {
        block->flags |= BLOCK_WATCHED;
        block->tag = watch->tag;
    }
    if (watch_list_find(placement->watches, WATCH_ARRIVALS, linked, NULL))
        block->flags |= BLOCK_PINNED;

    const struct symbol *symbol = symbols_at(image, linked);
    if (symbol) {
        block->function = block->callee =
            functions_of_symbol(store->options.functions, image, symbol);
        if (linked == symbol->start && !symbol->owner)
            block->flags |= BLOCK_ENTRY;
        edge = LESSER(edge, symbol->end);
    }
    block->inlining = watch_list_inlining(placement->watches, block->isa, linked, &edge);
    mapping_end = LESSER(mapping_end, address_space_next_patch(store->space, block->address));
    code.left = LESSER(code.left, mapping_end - block->address);
    read_instructions(block, code, LESSER(edge - linked, code.left));
    if (!block->count && code.left < INSTRUCTION_MAX_SIZE)
        read_straddling(store, block);
    if (block->flags & BLOCK_INDIRECT && !watch && moves_stack(block, &placement->code))
        block->flags |= BLOCK_WATCHED;
}

struct block *blocks_find(struct blocks *blocks, uint64_t address, enum isa isa)
{
    struct block_store *store = blocks->store;
    uint64_t mapping_end;
    uint32_t placement = placement_at(store, address, &mapping_end);
    uint64_t key = (uint64_t)placement << 3 | isa;
    uint64_t found_in = blocks->epoch << 3 | isa;
    struct block *block = map_get_pointer(&store->by_address, address, key);
    if (!block)
        block = map_get_pointer(&store->straddling, address, found_in);
    if (!block) {
        if (store->count % PAGE_BLOCKS == 0)
            vector_push(&store->pages, xreallocarray(NULL, PAGE_BLOCKS, sizeof *block));
        block = &(*vector_last(&store->pages))[store->count++ % PAGE_BLOCKS];
        *block = (struct block){.address = address,
                                .last = address,
                                .placement = placement,
                                .isa = isa,
                                .target_isa = isa};
        build(store, block, mapping_end);
        if (block->flags & BLOCK_STRADDLES)
            map_set_pointer(&store->straddling, address, found_in, block);
        else
            map_set_pointer(&store->by_address, address, key, block);
    }
    block->found_in = found_in;
    *blocks_shortcut(blocks, address) = block;
    return block;
}

struct block *blocks_link(struct blocks *blocks, struct block *block, bool taken)
{
    struct block *next = taken ? blocks_at(blocks, block->target, block->target_isa)
                               : blocks_at(blocks, block->last + block->size, block->isa);
    if (next->placement == block->placement && !(next->flags & BLOCK_STRADDLES))
        block->next[taken] = next;
    return next;
}

bool blocks_count_until(const struct blocks *blocks, const struct block *block, uint64_t address,
                        uint32_t *count)
{
    *count = 0;
    if (address <= block->address || address > block->last)
        return address == block->address;
    uint64_t known = map_get(&blocks->store->counts, (uintptr_t)block, address);
    if (known) {
        *count = (uint32_t)known - 1;
        return true;
    }
    const struct mapped_code *mapped = &blocks->store->placements.items[block->placement].code;
    struct cursor code = bytes_at(mapped, block->address);
    struct instruction instruction;
    uint64_t at = block->address;
    for (; at < address && instruction_decode(block->isa, code, at, &instruction); ++*count) {
        cursor_bytes(&code, instruction.size);
        at += instruction.size;
    }
    if (at == address)
        map_set(&blocks->store->counts, (uintptr_t)block, address, *count + 1);
    return at == address;
}

/* Interns a name and frees it. */
static uint32_t synthetic(struct block_store *store, char *name)
{
    uint32_t function = functions_of_name(store->options.functions, name);
    free(name);
    return function;
}

uint32_t blocks_name_callee(struct blocks *blocks, struct block *block)
{
    struct block_store *store = blocks->store;
    const struct mapped_code *code = &store->placements.items[block->placement].code;
    if (code->image)
        block->callee = functions_of_address(store->options.functions, code->image,
                                             block->address - code->bias);
    else if (code->name)
        block->callee = synthetic(store, xasprintf("%s+0x%" PRIx64, file_base_name(code->name),
                                                   block->address - code->bias));
    else
        block->callee = synthetic(store, xasprintf("0x%" PRIx64, block->address));
    return block->callee;
}

uint32_t blocks_name_syscall(struct blocks *blocks, const struct block *block, uint64_t end)
{
    struct block_store *store = blocks->store;
    uint32_t function = (uint32_t)map_get(&store->syscalls, (uintptr_t)block, end);
    if (function)
        return function;
    /* A raw trace may be of any system, and the numbers are Linux's. */
    const struct mapped_code *mapped = block && store->options.recording->perfdata
                                           ? &store->placements.items[block->placement].code
                                           : NULL;
    struct cursor code = {0};
    if (mapped && mapped->image && end <= block->last + block->size)
        code = cursor_slice(bytes_at(mapped, block->address), 0, end - block->address);
    function = syscall_site_function(store->options.functions, block ? block->isa : 0, code);
    map_set(&store->syscalls, (uintptr_t)block, end, function);
    return function;
}

uint32_t blocks_describe_gap(struct blocks *blocks, const struct block *block)
{
    struct block_store *store = blocks->store;
    struct placement *placement = &store->placements.items[block->placement];
    const struct mapped_code *code = &placement->code;
    if (code->image && block->flags & BLOCK_NO_CODE)
        return synthetic(store, xasprintf("no code for part of %s", image_path(code->image)));
    if (!placement->gap_description) {
        char *text = code->image  ? xasprintf("the trace does not fit %s", image_path(code->image))
                     : code->name ? xasprintf("no code for %s: %s", code->name, code->problem)
                                  : xstrdup("no code at addresses outside every mapping");
        placement->gap_description = synthetic(store, text);
    }
    return placement->gap_description;
}

/* Whether a Thumb instruction may be one of the four that an IT makes conditional. */
static bool may_follow_it(const struct blocks *blocks, uint64_t address)
{
    struct mapped_code mapped = blocks_code_at(blocks, address);
    for (unsigned back = 2; back <= 14 && mapped.image && address - mapped.start >= back;
         back += 2) {
        struct cursor code = code_bytes_in(&mapped, address - back);
        uint16_t halfword = cursor_u16(&code);
        if (halfword >> 8 == 0xbf && halfword & 15)
            return true;
    }
    return false;
}

bool blocks_can_fall_through(const struct blocks *blocks, const struct block *block)
{
    return block->flags & BLOCK_CONDITIONAL || block->target == block->last + block->size ||
           (block->isa == ISA_THUMB && may_follow_it(blocks, block->last));
}
