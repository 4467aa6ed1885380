#include "reconstruct/go/code/listing.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    MAX_INSTRUCTIONS = 1 << 18
};

static bool never_returns(const struct go_function *callee)
{
    static const char *const prefixes[] = {"runtime.throw", "runtime.gopanic", "runtime.panic",
                                           "runtime.goPanic"};
    for (size_t i = 0; callee && i < COUNT_OF(prefixes); i++)
        if (text_starts_with(callee->name, prefixes[i]))
            return true;
    return false;
}

static void connect(struct go_listing *listing, uint32_t index)
{
    struct listed *listed = &listing->code.items[index];
    const struct instruction *instruction = &listed->instruction;
    if (instruction->branch != BRANCH_JUMP) {
        listed->falls_through =
            instruction->branch != BRANCH_RETURN && !never_returns(listing_callee(listing, listed));
        return;
    }
    listed->target =
        instruction->indirect ? LISTING_NONE : listing_find(listing, instruction->target);
    /* A jump to no function is to a marked binary's stub, which comes back after it. */
    listed->falls_through = instruction->conditional ||
                            (!instruction->indirect &&
                             !go_image_function_at(image_go(listing->image), instruction->target));
    if (listed->target != LISTING_NONE) {
        listed->next_source = listing->code.items[listed->target].first_source;
        listing->code.items[listed->target].first_source = index;
    }
}

struct go_listing listing_of(const struct image *image, const struct go_function *function)
{
    struct go_listing listing = {image, function, .is_arm = image_machine(image) == MACHINE_ARM64};
    struct listed listed = {.address = function->start,
                            .target = LISTING_NONE,
                            .first_source = LISTING_NONE,
                            .next_source = LISTING_NONE};
    while (listed.address < function->end && listing.code.count < MAX_INSTRUCTIONS &&
           instruction_decode(listing.is_arm ? ISA_A64 : ISA_X86_64,
                              image_bytes_at(image, listed.address), listed.address,
                              &listed.instruction)) {
        vector_push(&listing.code, listed);
        listed.address += listed.instruction.size;
    }
    for (uint32_t i = 0; i < listing.code.count; i++)
        connect(&listing, i);
    return listing;
}

void listing_free(struct go_listing *listing)
{
    vector_free(&listing->code);
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct listed *listed = item;
    return address < listed->address ? -1 : address - listed->address >= listed->instruction.size;
}

uint32_t listing_find(const struct go_listing *listing, uint64_t address)
{
    const struct listed *found = listing->code.count
                                     ? bsearch(&address, listing->code.items, listing->code.count,
                                               sizeof *found, compare_address)
                                     : NULL;
    return found ? (uint32_t)(found - listing->code.items) : LISTING_NONE;
}

struct cursor listing_bytes(const struct go_listing *listing, const struct listed *listed)
{
    return cursor_slice(image_bytes_at(listing->image, listed->address), 0,
                        listed->instruction.size);
}

const struct go_function *listing_callee(const struct go_listing *listing,
                                         const struct listed *listed)
{
    return listed->instruction.branch == BRANCH_CALL && !listed->instruction.indirect
               ? go_image_function_at(image_go(listing->image), listed->instruction.target)
               : NULL;
}
