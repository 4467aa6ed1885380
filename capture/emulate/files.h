/* The files of code that a run mapped, each opened once. Zeroed memory is an empty set. */
#ifndef CAPTURE_EMULATE_FILES_H
#define CAPTURE_EMULATE_FILES_H

#include "base/string_table.h"
#include "capture/target/code_store.h"

struct run_files {
    struct string_table paths;
    struct map images;        /* by the number of the path */
    struct code_store *store; /* set by the owner before any output is encoded */
};

/* Returns NULL if `path` is no longer there, or is not an ELF file. */
const struct image *run_files_open(struct run_files *files, const char *path);
void run_files_free(struct run_files *files);

#endif
