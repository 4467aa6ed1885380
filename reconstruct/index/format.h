/* A store as a file. Only the build that wrote it reads it, so structs are copied as they are.
 *
 *     header    INDEX_MAGIC, the key, and the CRC-32 of all that follows
 *     code      each file that was searched for, with the fingerprints of it and its debug file
 *     tables    functions, strings, stacks, tracks, totals, spans, and the pages of each log
 *     logs      their packed events, which are read in place
 */
#ifndef RECONSTRUCT_INDEX_FORMAT_H
#define RECONSTRUCT_INDEX_FORMAT_H

#include "reconstruct/store/store.h"

#define INDEX_MAGIC "btindex1"

struct index_header {
    char magic[8];
    uint64_t key, checksum;
};

/* The file is its pieces, in order. They point into the store and into `tables`. */
struct index_parts {
    struct buffer tables;
    VECTOR(struct cursor) pieces;
};

/* Returns false if the store depends on something that a later run could not check. `parts` needs
 * freeing even then. */
bool index_write(const struct store *store, uint64_t key, struct index_parts *parts);
void index_parts_free(struct index_parts *parts);

/* Fills an empty store from the file in its `index`. Returns false if that is damaged, or if the
 * search for code no longer finds the same. */
bool index_read(struct store *store, uint64_t key);

#endif
