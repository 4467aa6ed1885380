/* Makes a copy of a Go binary that spells goroutine ids as branch targets (docs/mark.md). */
#ifndef CAPTURE_MARK_MARK_H
#define CAPTURE_MARK_MARK_H

#include "base/buffer.h"
#include "base/warnings.h"
#include "image/image.h"

struct marked_copy {
    struct buffer file; /* the caller frees it */
    unsigned go_version;
    size_t retargeted; /* branches */
};

/* Whether `image` is a copy that this made. */
bool mark_is_present(const struct image *image);

/* Refuses a binary that it does not recognise. The same binary always gives the same copy. */
bool mark_image(const struct image *image, struct marked_copy *marked, struct warnings *warnings,
                struct error *error);
/* The same copy, for a program that is marked in memory. That program still finds its own file as
 * it was, so what would only harm a copy that is run by name is no obstacle. */
bool mark_image_for_memory(const struct image *image, struct marked_copy *marked,
                           struct error *error);

#endif
