/* The files that this process has mapped, and what follows from them for its outputs: none may
 * replace an input, be more readable than one, or come from one that changed while it was read.
 * Safe from several threads. */
#ifndef BASE_FILES_INPUTS_H
#define BASE_FILES_INPUTS_H

#include "base/error.h"

#include <sys/stat.h>

/* From now on, each file that is mapped counts as an input. Call it before any thread starts. */
void inputs_track(void);
/* Whether `path` names an input, even one that was unmapped since. */
bool inputs_include(const char *path);
/* Takes from `mode` the rights of all who may not read every input. `group` owns the file. */
mode_t inputs_limit_mode(mode_t mode, gid_t group);

/* The next two allocate nothing, so that the handler of a memory fault can call them. */

/* Fails if an input was cut or written to while it was mapped. */
bool inputs_are_unchanged(struct error *error);
/* Describes a bus error at `address`. Returns false if no file is mapped there. */
bool inputs_explain_fault(const void *address, struct error *error);

/* For the code that reads files. */

/* `descriptor`, unless it is -1, is kept to watch the file by; otherwise `name` is its path. */
void inputs_add_mapping(const void *bytes, const struct stat *status, const char *name,
                        int descriptor);
void inputs_remove_mapping(const void *bytes);
/* An input came through a pipe, so nothing says who may read it. */
void inputs_add_stream(void);

#endif
