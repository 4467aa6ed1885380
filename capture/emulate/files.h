/* The files of code in a run. Each is kept as it was when it was mapped, whatever becomes of it
 * later. Zeroed memory with a `store` is an empty set. */
#ifndef CAPTURE_EMULATE_FILES_H
#define CAPTURE_EMULATE_FILES_H

#include "base/string_table.h"
#include "capture/emulate/journal_format.h"
#include "capture/mark/kept_copy.h"
#include "capture/target/code_store.h"
#include "capture/target/jit_keeper.h"

struct run_file {
    struct image *image; /* NULL if it is not an ELF file */
    char *path;          /* for the recording */
    bool is_identified;
    struct perf_mapping identity; /* its build ID or checksum */
    bool was_offered;             /* for marking */
    struct kept_copy marked;
};

struct run_files {
    struct code_store *store;
    bool keeps_code;
    struct string_table keys; /* numbers the list, from 1 */
    VECTOR(struct run_file) list;
    struct jit_keeper jit;
};

/* Keeps the file that `path` leads to, which may be a link in /proc. Returns its number, or 0. */
uint32_t run_files_keep(struct run_files *files, const char *path);
/* Returns the descriptor of a marked copy of it, or -1. Warns if a Go program has none. */
int run_files_mark(struct run_files *files, const char *path, struct warnings *warnings);

/* The file with this number. Valid until the set next grows. Returns NULL for 0. */
const struct run_file *run_files_at(const struct run_files *files, uint32_t number);
/* The file of a mapping, or NULL. One that was not kept during the run is looked for by path. */
const struct run_file *run_files_of(struct run_files *files, const struct note_map *map);
/* Whether any of them has Go code. */
bool run_files_have_go(const struct run_files *files);
void run_files_free(struct run_files *files);

#endif
