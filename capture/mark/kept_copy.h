/* A program that is marked in memory runs code that none of the user's files holds. So its marked
 * copy is kept in the cache (image/search/code_cache.h), and the recording names that copy instead.
 */
#ifndef CAPTURE_MARK_KEPT_COPY_H
#define CAPTURE_MARK_KEPT_COPY_H

#include "capture/target/mapped_elf.h"
#include "image/mark/mark.h"

/* Zeroed memory is no copy. */
struct kept_copy {
    struct mapped_elf file; /* a scratch file with the same bytes */
    char *path;             /* for the recording: a link in the cache */
};

/* Whether `image` is a Go program that is not marked yet. */
bool kept_copy_is_wanted(const struct image *image);
/* Fails unless `may_keep`, which -N turns off. */
bool kept_copy_is_allowed(bool may_keep, struct error *error);
/* `path` is that of the original, as the process knows it. */
bool kept_copy_keep(struct kept_copy *copy, const struct marked_copy *marked, const char *path,
                    struct error *error);
/* Both of those, for a copy that it makes. */
bool kept_copy_make(struct kept_copy *copy, const struct image *original, const char *path,
                    bool may_keep, struct error *error);
void kept_copy_free(struct kept_copy *copy);

/* Says that the program at `path` is recorded unmarked, and why. */
void kept_copy_warn(struct warnings *warnings, const char *path, const struct error *cause);

#endif
