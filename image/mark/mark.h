/* Makes a copy of a Go binary that spells goroutine ids as branch targets (docs/mark.md). */
#ifndef IMAGE_MARK_MARK_H
#define IMAGE_MARK_MARK_H

#include "base/buffer.h"
#include "base/warnings.h"
#include "image/image.h"

struct code_range {
    uint64_t address, size;
};

struct marked_copy {
    struct buffer file;
    unsigned go_version;
    VECTOR(struct code_range) changes; /* each is one instruction of the original */
    struct code_range stubs;
};

/* Where the stubs go. In a process, the heap of a C library may begin right after the program. */
enum stub_place {
    STUBS_NEAR,
    STUBS_FAR, /* as far as a branch reaches */
    STUB_PLACES,
};

/* Whether `image` is a copy that this made. */
bool mark_is_present(const struct image *image);

/* Refuses a binary that it does not recognise. The same binary always gives the same copy. */
bool mark_image(const struct image *image, struct marked_copy *marked, struct warnings *warnings,
                struct error *error);
/* The same copy, for a program that is marked in memory. That program still finds its own file as
 * it was, so what would only harm a copy that is run by name is no obstacle. */
bool mark_image_for_memory(const struct image *image, enum stub_place place,
                           struct marked_copy *marked, struct error *error);
void marked_copy_free(struct marked_copy *marked);

#endif
