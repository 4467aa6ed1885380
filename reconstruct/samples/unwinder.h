/* Finds a sample's callers in user code from the registers and the copy of the stack that
 * `--call-graph dwarf` records. Zeroed memory is ready for use. */
#ifndef RECONSTRUCT_SAMPLES_UNWINDER_H
#define RECONSTRUCT_SAMPLES_UNWINDER_H

#include "base/map.h"
#include "base/vector.h"
#include "decode/sideband.h"
#include "image/address_space.h"

enum stack_ending {
    STACK_WHOLE,
    STACK_CUT,  /* the copy ends before the outermost frame */
    STACK_LOST, /* some code has neither a rule nor a frame pointer */
    STACK_ENDINGS,
};

struct stack_endings {
    uint64_t counts[STACK_ENDINGS];
};

struct unwinder {
    struct map tables; /* by image */
    struct map places; /* from an address in an epoch to its index in `list`, plus 1 */
    VECTOR(struct unwinder_place) list;
    VECTOR(uint64_t) chain;
    struct stack_endings endings;
};

/* Leaves the sample's whole chain in `unwinder->chain`, in the form that the sample has it.
 * `sample->user` must be set, and `space` be that of its process. */
void unwinder_complete(struct unwinder *unwinder, const struct address_space *space,
                       const struct sideband_event *sample);
void unwinder_free(struct unwinder *unwinder);

#endif
