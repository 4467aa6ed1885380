/* Holds the calls of a timeline's bundles. Past a size, they go to a scratch file. */
#ifndef RECONSTRUCT_STORE_BUNDLE_STORE_H
#define RECONSTRUCT_STORE_BUNDLE_STORE_H

#include "base/error.h"
#include "reconstruct/store/bundle.h"

/* It keeps about `memory` bytes in memory. */
struct bundle_store *bundle_store_new(size_t memory);
/* Takes NULL. */
void bundle_store_free(struct bundle_store *store);

/* Returns room for `count` calls. */
struct bundled_call *bundle_store_room(struct bundle_store *store, size_t count);
/* Keeps the first `count` calls of that room, and returns their place. */
uint64_t bundle_store_keep(struct bundle_store *store, size_t count);

/* The calls at `place`, valid until the next use of the store; or NULL on failure. */
const struct bundled_call *bundle_store_read(struct bundle_store *store, uint64_t place);
/* Reports whether every write and read has succeeded. */
bool bundle_store_check(const struct bundle_store *store, struct error *error);

#endif
