/* Reads the debug information of the traced images while the trace is being decoded. A painter
 * would otherwise wait for it, with every other core idle. */
#ifndef EXPORT_SOURCE_LOADER_H
#define EXPORT_SOURCE_LOADER_H

#include "image/functions.h"

/* Returns NULL if no thread can be made. */
struct source_loader *source_loader_start(void);
/* Asks for the function's image, unless that was done before. The context is the loader. */
void source_loader_add(void *context, const struct function *function);
/* Drops the images that it has not begun, and frees itself. Takes NULL. */
void source_loader_stop(struct source_loader *loader);

#endif
