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

/* Refuses a binary that it does not recognise. The same binary always gives the same copy. */
bool mark_image(const struct image *image, struct marked_copy *marked, struct warnings *warnings,
                struct error *error);

#endif
