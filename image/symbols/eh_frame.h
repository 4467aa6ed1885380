/* The entries of an image's unwind table, each of which covers a function or a part of one. */
#ifndef IMAGE_SYMBOLS_EH_FRAME_H
#define IMAGE_SYMBOLS_EH_FRAME_H

#include "image/image.h"

struct eh_entry {
    uint64_t start, end;
    uint64_t exception_table; /* the address of its LSDA, or 0 */
    bool is_signal_frame;
};

/* Calls `visit` for each entry that is sound. */
void eh_frame_each(const struct image *image,
                   void (*visit)(void *context, const struct eh_entry *entry), void *context);

/* Reads a number in a DW_EH_PE_* encoding, without what it is relative to. */
uint64_t eh_frame_number(const struct image *image, struct cursor *bytes, uint8_t encoding);

#endif
