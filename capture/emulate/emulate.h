/* Records a command under QEMU's user-mode emulation, as trace hardware would have. */
#ifndef CAPTURE_EMULATE_EMULATE_H
#define CAPTURE_EMULATE_EMULATE_H

#include "base/warnings.h"

#include <stdint.h>

struct emulate_options {
    char *const *command; /* ends with NULL */
    const char *output;
    const char *qemu;     /* NULL to choose one from the program's ELF header */
    const char *variants; /* NAME=VALUE,... for tests; may be NULL */
    uint64_t duration;    /* nanoseconds; 0 for the whole run */
    bool keeps_code;      /* in the cache (image/search/code_cache.h) */
    bool marks;           /* each Go program that runs */
};

struct emulate_result {
    int wait_status; /* the command's, as from waitpid */
    uint64_t trace_bytes;
};

bool emulate_record(const struct emulate_options *options, struct emulate_result *result,
                    struct warnings *warnings, struct error *error);

#endif
