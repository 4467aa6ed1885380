/* Mapped input files, and scratch files. */
#ifndef BASE_FILES_FILE_H
#define BASE_FILES_FILE_H

#include "base/cursor.h"
#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct mapped_file {
    const uint8_t *bytes; /* NULL for an empty file */
    size_t size;
};

/* Maps a regular file. A device or a FIFO is refused without being opened. */
bool file_map(struct mapped_file *file, const char *path, struct error *error);
/* The same for a descriptor, which stays open. `name` is for messages. */
bool file_map_descriptor(struct mapped_file *file, int descriptor, const char *name,
                         struct error *error);
/* The same for a file of our own, such as a cached one, which counts as no input
 * (base/files/inputs.h). */
bool file_map_scratch(struct mapped_file *file, int descriptor, const char *name,
                      struct error *error);
void file_unmap(struct mapped_file *file);

/* $TMPDIR, or /tmp. */
const char *file_scratch_folder(void);
/* Opens a nameless file there, which vanishes when closed. Returns -1 on failure. */
int file_open_scratch(struct error *error);
/* Describes the failure in errno of a read or write on a scratch file. Returns false. */
bool file_scratch_failed(struct error *error);

/* Writes every byte, or returns false with errno set. */
bool file_write_all(int descriptor, const void *bytes, size_t size);
bool file_write_all_at(int descriptor, const void *bytes, size_t size, uint64_t offset);

/* Whether the file has these bytes at `offset`. */
bool file_holds(const char *path, struct cursor bytes, uint64_t offset);
/* Whether both paths exist and name one file. */
bool file_is_same(const char *path, const char *other);
/* What follows the last slash. */
const char *file_base_name(const char *path);

#endif
