/* The code of a running Go program, and the writes that turn it into its marked copy and back.
 *
 * 1. One thread maps memory for the stubs, where the copy has them, and they are written there.
 * 2. With all threads stopped, each changed instruction is written.
 *
 * The program is right after any number of these steps, since each instruction works alone. To
 * restore it, step 2 is undone. The stubs stay, since a thread or a signal's frame may be in them,
 * and the next recorder uses them again. */
#ifndef CAPTURE_MARK_LIVE_CODE_H
#define CAPTURE_MARK_LIVE_CODE_H

#include "capture/target/mapped_elf.h"
#include "image/mark/mark.h"

/* Addresses are the process's. */
struct live_code {
    int32_t pid;
    int memory; /* /proc/PID/mem, which stays with this program if the process calls exec */
    char *path;
    struct mapped_elf original;
    uint64_t bias;                        /* from link addresses */
    VECTOR(struct perf_mapping) mappings; /* the executable ones; they own their paths */
    struct perf_mapping text;

    /* These are set by live_code_plan. */
    struct marked_copy marked;
    struct image *copy;
    struct perf_mapping stubs; /* the pages that they add, with their offset in the copy */
    bool has_stubs;            /* those are mapped */
};

/* Returns false, with nothing to free, unless `pid` runs a Go program whose file is not marked. */
bool live_code_open(struct live_code *code, int32_t pid);
void live_code_free(struct live_code *code);

/* Whether it has executable memory that no file holds, as stubs are. This is quick. */
bool live_code_may_be_marked(const struct live_code *code);
/* Makes the copy whose stubs are there already, or else one whose stubs have room. */
bool live_code_plan(struct live_code *code, struct error *error);
/* Whether any instruction leads to the stubs. */
bool live_code_is_marked(const struct live_code *code);

/* `is_at_exec` says that the caller holds the process with ptrace, before its first instruction. */
bool live_code_mark(struct live_code *code, bool is_at_exec, struct error *error);
bool live_code_restore(const struct live_code *code, struct error *error);

#endif
