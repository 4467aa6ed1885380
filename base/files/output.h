/* An output file that appears whole or not at all: it is written under a temporary name and
 * renamed. "-" is standard output; that, a device and a FIFO are written in place. */
#ifndef BASE_FILES_OUTPUT_H
#define BASE_FILES_OUTPUT_H

#include "base/buffer.h"

#include <sys/types.h>

struct output;

/* A new file gets `mode`, less the umask and what its inputs deny (base/files/inputs.h). One that
 * replaces another keeps that one's permissions. */
struct output *output_open(const char *path, mode_t mode, struct error *error);

/* Writes to a copy of a descriptor. `name` is for messages. */
struct output *output_of_descriptor(int descriptor, const char *name);

/* Unbuffered. The first failure sticks, and output_commit reports it. */
void output_write(struct output *output, const void *bytes, size_t size);
/* Writes and empties `buffer`. */
void output_drain(struct output *output, struct buffer *buffer);
/* The same, once `buffer` holds enough to be worth a system call. */
static inline void output_drain_if_full(struct output *output, struct buffer *buffer)
{
    if (buffer->size >= 256 * 1024)
        output_drain(output, buffer);
}
bool output_has_failed(const struct output *output);

/* Puts the file in place and frees `output`. On failure, or if an input has changed, an earlier
 * file is left alone. */
bool output_commit(struct output *output, struct error *error);
/* Removes the temporary file and frees `output`. Takes NULL. */
void output_discard(struct output *output);

/* Describes the errno of a failure to make or write the file at `path`. Returns false. */
bool output_explain_failure(const char *path, int failure, struct error *error);

#endif
