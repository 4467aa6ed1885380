/* Reads the runtime's machine code, on amd64 and arm64, for what names alone do not tell. */
#ifndef RECONSTRUCT_GO_SITES_H
#define RECONSTRUCT_GO_SITES_H

#include "decode/watch.h"
#include "image/go/go_image.h"
#include "image/go/marking.h"

/* Watches the instructions of enum site; of the run queues' only the taking from the global one,
 * if the image has a `marking`. */
void sites_declare(const struct image *image, const struct marking *marking,
                   struct watch_list *list);

/* The function that the go statement which returns to `address` starts, or NULL if it is data. */
const struct go_function *sites_started_function(const struct image *image, uint64_t address);
/* What a wrapper stands for, or its own name if that is data. */
const char *sites_wrapped_name(const struct image *image, const struct go_function *function);
/* Whether the code at `address` goes straight on to a fatal error. */
bool sites_is_unreachable(const struct image *image, uint64_t address);

#endif
