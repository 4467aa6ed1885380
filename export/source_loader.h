/* Reads the debug information of the traced images on the workers, while a query is being planned.
 * A painter would otherwise wait for it, with every other core idle. */
#ifndef EXPORT_SOURCE_LOADER_H
#define EXPORT_SOURCE_LOADER_H

#include "reconstruct/store/store.h"

/* The result goes to work_queue_abandon. */
struct work_queue *source_loader_start(const struct store *store);

#endif
