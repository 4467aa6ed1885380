/* The QEMU command line that runs a program. The plugin shares this, to follow exec, so it uses
 * nothing but the C library. */
#ifndef CAPTURE_EMULATE_QEMU_EXEC_H
#define CAPTURE_EMULATE_QEMU_EXEC_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SCRIPT_LINE_SIZE = 256
};

/* What the kernel would run for a file: the file itself, or a script's interpreter. */
struct exec_target {
    const char *file;
    char program[PATH_MAX];      /* the ELF, as an absolute path */
    unsigned machine;            /* its e_machine; 0 unless it is a 64-bit little-endian ELF */
    uint64_t movable_entry;      /* its e_entry if it is position-independent, or else 0 */
    char line[SCRIPT_LINE_SIZE]; /* holds the next two */
    const char *interpreter, *interpreter_argument; /* NULL if there is none */
};

/* Returns false, with errno set, if `file` could not be executed. `file` must outlive `target`. */
bool exec_target_find(struct exec_target *target, const char *file);

struct qemu_tools {
    const char *qemu, *plugin, *journal;
};

/* Replaces this process with QEMU running `target`. Returns only on failure, with errno set. */
void qemu_exec(const struct qemu_tools *tools, const struct exec_target *target,
               char *const *arguments, char *const *environment);

#endif
