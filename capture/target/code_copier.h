/* Copies files of code to the cache (image/search/code_cache.h), on a thread of its own: the rings
 * would overflow while a large file was copied. */
#ifndef CAPTURE_TARGET_CODE_COPIER_H
#define CAPTURE_TARGET_CODE_COPIER_H

#include "base/warnings.h"
#include "image/image.h"

#define VDSO_NAME "[vdso]"

struct code_copier *code_copier_new(void);
/* Waits for the copies. */
void code_copier_free(struct code_copier *copier);

/* Takes over `descriptor`. `path` is the one that was recorded. It waits if many copies do. */
void code_copier_add(struct code_copier *copier, int descriptor, const char *path,
                     const struct build_id *key);
/* Copies the marked copy of the program at `path`, on the calling thread, and leaves `descriptor`
 * open. Returns the path of a link to it (MARKING_LINK_FOLDER), for the caller to free, or NULL. */
char *code_copier_keep_marked(int descriptor, const char *path, const struct build_id *key,
                              struct error *error);
/* Takes over the message of a copy that could not even be started. */
void code_copier_note_failure(struct code_copier *copier, char *message);
/* Waits for the copies so far. */
void code_copier_wait(struct code_copier *copier);
/* The same, and warns of the first that failed. */
void code_copier_settle(struct code_copier *copier, struct warnings *warnings);

#endif
