/* Tells whether work would read the same files if it were done again. While a fingerprint is being
 * taken, every file that its thread maps becomes part of it. */
#ifndef BASE_FILES_FINGERPRINT_H
#define BASE_FILES_FINGERPRINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct fingerprint {
    uint64_t hash;
    uint64_t size;   /* of the files */
    bool is_unknown; /* something came through a pipe */
    struct fingerprint *outer;
};

/* One can be taken inside another, which then gets nothing of it. */
void fingerprint_begin(struct fingerprint *fingerprint);
void fingerprint_end(struct fingerprint *fingerprint);

void fingerprint_add(struct fingerprint *fingerprint, const void *bytes, size_t size);
void fingerprint_add_number(struct fingerprint *fingerprint, uint64_t number);
/* Takes NULL. */
void fingerprint_add_text(struct fingerprint *fingerprint, const char *text);
/* A file is known by its place on the disk, its size, and the times of its last changes. No program
 * can set the second of those back. */
void fingerprint_add_file(struct fingerprint *fingerprint, const struct stat *status);

/* The one that this thread is taking, or NULL. */
struct fingerprint *fingerprint_in_progress(void);

#endif
