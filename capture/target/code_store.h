/* Identifies the code in each mapping, and copies it to the cache (image/search/code_cache.h), so
 * that a recording still decodes after the file is rebuilt or its container is gone. */
#ifndef CAPTURE_TARGET_CODE_STORE_H
#define CAPTURE_TARGET_CODE_STORE_H

#include "base/warnings.h"
#include "capture/target/mapped_elf.h"

enum code_keeping {
    KEEP_ALL_CODE,
    KEEP_HIDDEN_CODE, /* only files that their recorded path does not reach from here */
    KEEP_NO_CODE,
};

struct code_store;

struct code_store *code_store_new(enum code_keeping keeping);
/* Waits for the copies. Takes NULL. */
void code_store_free(struct code_store *store);

/* Holds on to a process's root folder, to find the code of its short-lived children. */
void code_store_hold_root(struct code_store *store, int32_t pid);
/* Gives `mapping` its build ID or checksum, if its file can be reached, and starts the copy. */
void code_store_identify(struct code_store *store, int32_t pid, struct perf_mapping *mapping);
/* The same for an ELF file that is only in memory. */
void code_store_identify_bytes(struct code_store *store, struct cursor bytes,
                               struct perf_mapping *mapping);
/* The same for a file that is open, whose descriptor it may take over. It waits for the copy. */
void code_store_identify_open(struct code_store *store, struct mapped_elf *elf,
                              struct perf_mapping *mapping);
/* Whether any code so far was Go's. */
bool code_store_saw_go(const struct code_store *store);
/* The path of the first Go program so far that was not marked, or NULL. */
const char *code_store_unmarked_go(const struct code_store *store);
/* Waits for the copies so far, and warns of any that failed. */
void code_store_settle(struct code_store *store, struct warnings *warnings);

#endif
