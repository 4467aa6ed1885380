/* The index: a large recording's store, saved in the user's cache, so that only the first question
 * has to build it. It is only a cache. One that is stale or damaged is built again, and one that
 * cannot be written costs nothing but time. */
#ifndef RECONSTRUCT_INDEX_INDEX_H
#define RECONSTRUCT_INDEX_INDEX_H

#include "reconstruct/reconstruct.h"

struct index_request {
    const struct recording *recording;
    struct store_options options;
    struct workers *workers;
    struct progress_listener progress;
    bool uses_index; /* otherwise it neither reads nor writes one */
};

/* Reads the store from its index, or else builds and saves it. The caller frees `*store`, even if
 * this fails. */
bool index_open_store(const struct index_request *request, struct store **store,
                      struct error *error);

#endif
