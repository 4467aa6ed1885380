/* The regular files of a tar archive, plain or compressed. They are unpacked into one nameless
 * spool, so no name in an archive ever reaches the file system. */
#ifndef BASE_FILES_TAR_H
#define BASE_FILES_TAR_H

#include "base/files/spool.h"

struct named_bytes {
    char *name;
    struct cursor bytes;
};

/* Zeroed memory is an empty archive. */
struct tar {
    VECTOR(struct named_bytes) members;
    struct spool spool;
};

/* Whether `bytes` start as a tar file does, or as zstd, gzip, bzip2 or xz do. */
bool tar_is_likely(struct cursor bytes);
/* `name` is for messages. Call tar_free whatever the result. */
bool tar_read(struct tar *tar, const char *name, struct cursor bytes, struct error *error);
void tar_free(struct tar *tar);

#endif
