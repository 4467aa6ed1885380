/* Source positions and inlining, from Go's tables or DWARF. Safe from several threads. */
#ifndef IMAGE_SOURCE_H
#define IMAGE_SOURCE_H

#include "image/image.h"

/* The strings live as long as the image. */
struct source_frame {
    const char *function; /* readable */
    const char *file;     /* "" if unknown */
    uint32_t line;
    bool is_wrapper;
};

/* Fills `frames` with the functions that the instruction at `address` belongs to, the innermost
 * inlined one first. Returns how many; 0 if the image does not say. */
size_t source_frames_at(const struct image *image, uint64_t address, struct source_frame *frames,
                        size_t capacity);

#endif
