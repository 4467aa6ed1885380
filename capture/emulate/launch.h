/* The QEMU command line that runs a program. The plugin shares this, to follow exec, so it uses
 * nothing but the C library. */
#ifndef CAPTURE_EMULATE_LAUNCH_H
#define CAPTURE_EMULATE_LAUNCH_H

#include <limits.h>
#include <stdbool.h>

enum {
    LAUNCH_LINE_SIZE = 256
};

/* What the kernel would run for a file: the file itself, or a script's interpreter. */
struct launch_target {
    const char *file;
    char program[PATH_MAX];      /* the ELF, as an absolute path */
    unsigned machine;            /* its e_machine; 0 unless it is a 64-bit little-endian ELF */
    char line[LAUNCH_LINE_SIZE]; /* holds the next two */
    const char *interpreter, *interpreter_argument; /* NULL if there is none */
};

/* Returns false, with errno set, if `file` could not be executed. `file` must outlive `target`. */
bool launch_find_target(struct launch_target *target, const char *file);

struct launch_tools {
    const char *qemu, *plugin, *journal;
};

/* Replaces this process with QEMU running `target`. Returns only on failure, with errno set. */
void launch_exec(const struct launch_tools *tools, const struct launch_target *target,
                 char *const *arguments, char *const *environment);

#endif
