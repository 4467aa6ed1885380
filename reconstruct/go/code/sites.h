/* Reads the runtime's machine code, on amd64 and arm64, for what names alone do not tell. */
#ifndef RECONSTRUCT_GO_CODE_SITES_H
#define RECONSTRUCT_GO_CODE_SITES_H

#include "decode/watch.h"
#include "image/go/go_image.h"
#include "image/go/marking.h"

/* Watches the inlined copies of anchors, and the instructions of enum site; of the run queues' only
 * the taking from the global one, if the image has a `marking`. */
void sites_declare(const struct image *image, const struct marking *marking,
                   struct watch_list *list);

/* Whether the code at `address` goes straight on to a fatal error. */
bool sites_is_unreachable(const struct image *image, uint64_t address);

#endif
