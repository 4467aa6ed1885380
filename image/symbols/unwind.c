/* Function bounds from the unwind table, which a stripped binary keeps. */
#include "image/symbols/eh_frame.h"
#include "image/symbols/sources.h"

struct claimant {
    const struct image *image;
    struct symbol_claims *claims;
};

static void claim_entry(void *context, const struct eh_entry *entry)
{
    const struct claimant *claimant = context;
    uint64_t start = entry->start;
    /* glibc starts a signal trampoline's entry one byte early, for the sake of unwinders. */
    if (entry->is_signal_frame && claimant->image->machine == MACHINE_X86_64 && start % 16 == 15)
        start++;
    if (entry->end > start && image_bytes_at(claimant->image, start).left)
        vector_push(&claimant->claims->list,
                    (struct symbol_claim){.start = start, .end = entry->end, .has_size = true});
}

void claim_unwind_ranges(const struct image *image, struct symbol_claims *claims)
{
    eh_frame_each(image, claim_entry, &(struct claimant){image, claims});
}
