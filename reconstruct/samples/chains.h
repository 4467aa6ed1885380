/* Turns the call chains of samples into stacks of functions. */
#ifndef RECONSTRUCT_SAMPLES_CHAINS_H
#define RECONSTRUCT_SAMPLES_CHAINS_H

#include "decode/sideband.h"
#include "reconstruct/store/store.h"

struct chain_step {
    uint64_t address;
    uint32_t stack; /* of this frame and those outside it */
};

/* A thread's next chain mostly has the outer frames of its last one. */
struct recent_chain {
    uint64_t epoch;
    VECTOR(struct chain_step) steps; /* outermost first */
};

/* Start with `timeline` and `options`. */
struct chains {
    struct timeline *timeline;
    const struct store_options *options;
    struct map places;                /* from an address in an epoch to the end of its `frames` */
    VECTOR(struct stack_node) frames; /* innermost first; `caller` says how many come before each */
    VECTOR(char *) missing;           /* a description of each file that a sample lacked */
    struct map missing_by_name;
    bool lacks_jit_names;
    struct recent_chain recent[64]; /* by the low bits of a thread's ID */
};

/* Takes an unwound sample. Returns a stack of the timeline, never the empty one. */
uint32_t chains_resolve(struct chains *chains, const struct sideband_event *sample);
/* Warns of the files that samples needed and lacked. */
void chains_warn(const struct chains *chains, struct warnings *warnings);
void chains_free(struct chains *chains);

#endif
