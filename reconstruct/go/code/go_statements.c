#include "reconstruct/go/code/go_statements.h"

#include "base/memory.h"
#include "base/text.h"
#include "reconstruct/go/code/listing.h"

enum {
    MAX_INLINED = 16
};

/* The address that amd64's LEA forms, or arm64's ADRP with the ADD after it; or 0. */
static uint64_t formed_address(const struct go_listing *listing, const struct listed *listed)
{
    struct cursor bytes = image_bytes_at(listing->image, listed->address);
    if (!listing->is_arm) {
        bool is_lea = (cursor_u8(&bytes) & 0xf8) == 0x48 && cursor_u8(&bytes) == 0x8d &&
                      (cursor_u8(&bytes) & 0xc7) == 5;
        uint64_t offset = (uint64_t)(int32_t)cursor_u32(&bytes);
        return is_lea ? listed->address + listed->instruction.size + offset : 0;
    }
    uint32_t adrp = cursor_u32(&bytes), add = cursor_u32(&bytes);
    if ((adrp & 0x9f000000) != 0x90000000 || (add & 0xffc00000) != 0x91000000)
        return 0;
    int64_t pages = (int32_t)((adrp >> 5 & 0x7ffff) << 13 | (adrp >> 29 & 3) << 11) >> 11;
    return (listed->address & ~UINT64_C(0xfff)) + (uint64_t)(pages * 4096) + (add >> 10 & 0xfff);
}

static const struct go_function *function_starting_at(const struct image *image, uint64_t address)
{
    const struct go_function *function = go_image_function_at(image_go(image), address);
    return function && function->start == address ? function : NULL;
}

/* A closure is built from the code's address; a plain function has a constant one. */
static const struct go_function *formed_function(const struct go_listing *listing,
                                                 const struct listed *listed)
{
    uint64_t formed = formed_address(listing, listed);
    if (!formed)
        return NULL;
    const struct go_function *function = function_starting_at(listing->image, formed);
    struct cursor closure = image_bytes_at(listing->image, formed);
    return function || !closure.left ? function
                                     : function_starting_at(listing->image, cursor_u64(&closure));
}

static uint32_t line_at(const struct image *image, uint64_t address)
{
    struct source_frame frame;
    return go_image_frames_at(image_go(image), address, &frame, 1) ? frame.line : 0;
}

/* Filling in a closure takes no call but these. */
static bool copies_memory(const struct go_function *callee)
{
    static const char *const prefixes[] = {
        "runtime.gcWriteBarrier", "runtime.wb",   "runtime.duff",  "runtime.memmove",
        "runtime.typedmemmove",   "runtime.race", "gcWriteBarrier"};
    for (size_t i = 0; callee && i < COUNT_OF(prefixes); i++)
        if (text_starts_with(callee->name, prefixes[i]))
            return true;
    return false;
}

/* Walks back from the call along every path, to the last instruction that names a function. They
 * must all name the same one, on the statement's own line: otherwise it is chosen at run time. */
static const struct go_function *find_target(const struct go_listing *listing, uint32_t call)
{
    const struct listed *code = listing->code.items;
    uint32_t line = line_at(listing->image, code[call].address);
    const struct go_function *target = NULL;
    bool *is_seen = xcalloc(listing->code.count, sizeof *is_seen), is_constant = true;
    VECTOR(uint32_t) pending = {0};
    vector_push(&pending, call);
    while (is_constant && pending.count) {
        uint32_t at = pending.items[--pending.count];
        const struct go_function *formed = formed_function(listing, &code[at]);
        if (formed) {
            is_constant =
                (!target || target == formed) && line_at(listing->image, code[at].address) == line;
            target = formed;
        } else if (at != call && code[at].instruction.branch == BRANCH_CALL &&
                   !copies_memory(listing_callee(listing, &code[at]))) {
            is_constant = false;
        } else if (!is_seen[at]) {
            is_seen[at] = true;
            size_t before = pending.count;
            if (at && code[at - 1].falls_through)
                vector_push(&pending, at - 1);
            for (uint32_t from = code[at].first_source; from != LISTING_NONE;
                 from = code[from].next_source)
                vector_push(&pending, from);
            is_constant = at && pending.count > before;
        }
    }
    vector_free(&pending);
    free(is_seen);
    return is_constant ? target : NULL;
}

const struct go_function *go_statement_target(const struct image *image, uint64_t address)
{
    const struct go_function *caller = go_image_function_at(image_go(image), address - 1);
    if (!caller)
        return NULL;
    struct go_listing listing = listing_of(image, caller);
    uint32_t call = listing_find(&listing, address - 1);
    const struct go_function *target = call == LISTING_NONE ? NULL : find_target(&listing, call);
    listing_free(&listing);
    return target;
}

static bool is_prologue_or_check(const char *name)
{
    return text_starts_with(name, "runtime.morestack") || text_starts_with(name, "runtime.panic") ||
           text_starts_with(name, "runtime.duff") || text_starts_with(name, "runtime.race");
}

const char *go_statement_wrapped_name(const struct image *image, const struct go_function *function)
{
    if (!function->is_wrapper)
        return function->name;
    struct go_listing listing = listing_of(image, function);
    const char *name = NULL;
    for (size_t i = 0; !name && i < listing.code.count; i++) {
        const struct listed *listed = &listing.code.items[i];
        struct source_frame frames[MAX_INLINED];
        size_t depth = go_image_frames_at(image_go(image), listed->address, frames, MAX_INLINED);
        const struct go_function *callee = listing_callee(&listing, listed);
        if (depth > 1)
            name = frames[depth - 2].function;
        else if (callee && !is_prologue_or_check(callee->name))
            name = callee->name;
    }
    listing_free(&listing);
    return name ? name : function->name;
}
