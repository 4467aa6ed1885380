/* The table of chips: the bits that power their trace parts, and where those parts are. */
#ifndef CAPTURE_BOARD_CHIP_H
#define CAPTURE_BOARD_CHIP_H

#include "base/error.h"
#include "base/vector.h"

#include <stdint.h>

struct chip_step {
    uint32_t address, value;
    bool keeps_other_bits;
};

/* Zeroed memory is a chip that needs nothing. */
struct chip {
    VECTOR(struct chip_step) steps;
    VECTOR(uint32_t) parts; /* or ROM tables */
};

/* `name` is a section of the user's table or of ours, or the path of a file that describes one
 * chip. Free `chip` even after a failure. */
bool chip_find(struct chip *chip, const char *name, struct error *error);
void chip_free(struct chip *chip);

#endif
