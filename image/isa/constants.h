/* The values that straight-line x86 or A64 code is sure to leave in registers. */
#ifndef IMAGE_ISA_CONSTANTS_H
#define IMAGE_ISA_CONSTANTS_H

#include "image/isa/instruction.h"

/* By the numbers that encode the registers. */
struct constants {
    uint64_t values[32];
    uint32_t known; /* a bit for each */
};

static inline bool constants_know(const struct constants *constants, unsigned number)
{
    return constants->known >> number & 1;
}

/* Runs all of `code`. If its `address` is given as 0, addresses that it forms stay unknown. Returns
 * false if it does not decode. */
bool constants_after(enum isa isa, struct cursor code, uint64_t address,
                     struct constants *constants);

/* The operand of an A64 `orr` whose element is `width` bits wide: a rotated run of ones. */
uint64_t a64_run_of_ones(uint32_t word, unsigned width);

#endif
