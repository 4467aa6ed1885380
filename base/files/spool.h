/* Gathers bytes of unknown length, to be read as one array: in memory while they are few, then in a
 * nameless scratch file. Zeroed memory is an empty spool. */
#ifndef BASE_FILES_SPOOL_H
#define BASE_FILES_SPOOL_H

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/files/file.h"

struct spool {
    size_t memory_limit; /* bytes that need no file; 0 for 1 MiB */
    uint64_t size;
    struct buffer pending;
    bool has_file;
    int descriptor;
    struct mapped_file mapped;
};

bool spool_append(struct spool *spool, const void *bytes, size_t size, struct error *error);
/* Appends all that `descriptor` gives. `name` is for messages. */
bool spool_append_stream(struct spool *spool, int descriptor, const char *name,
                         struct error *error);
/* Ends the writing. `bytes` lasts until spool_free. */
bool spool_finish(struct spool *spool, struct cursor *bytes, struct error *error);
void spool_free(struct spool *spool);

/* The most that `compressed_size` bytes of any input may expand to. */
static inline uint64_t spool_expansion_limit(uint64_t compressed_size)
{
    return (UINT64_C(64) << 20) + compressed_size * 4096;
}

#endif
