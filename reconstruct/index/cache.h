/* The folder that holds indexes, by default $XDG_CACHE_HOME/backtrail/index. It is private to its
 * user and bounded in size. A file appears in it whole or not at all, so runs at the same time are
 * safe. Nothing here reports a failure. */
#ifndef RECONSTRUCT_INDEX_CACHE_H
#define RECONSTRUCT_INDEX_CACHE_H

#include "base/files/file.h"

struct index_cache {
    char *folder;             /* NULL if there is none to use */
    uint64_t least_recording; /* smaller ones are not worth an index */
    uint64_t limit;           /* of all its files together */
};

void index_cache_open(struct index_cache *cache);
void index_cache_close(struct index_cache *cache);

/* Returns false if there is no such file, or if another user could have written it. */
bool index_cache_map(const struct index_cache *cache, uint64_t key, struct mapped_file *file);
/* Removes the files that were used longest ago until the new one fits, and writes it. */
void index_cache_add(const struct index_cache *cache, uint64_t key, const struct cursor *pieces,
                     size_t count);

#endif
