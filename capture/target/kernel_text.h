/* The running kernel's code. It is relocated and patched at boot, so no file holds it. */
#ifndef CAPTURE_TARGET_KERNEL_TEXT_H
#define CAPTURE_TARGET_KERNEL_TEXT_H

#include "capture/perfdata/writer.h"

struct kernel_text {
    VECTOR(struct perf_mapping) mappings; /* the kernel, then each module */
    struct buffer elf; /* all of them, with their symbols, at the addresses where they run */
    bool has_code;     /* otherwise only symbols */
};

/* Reads kallsyms, modules and kcore in `procfs`. After a failure too, call kernel_text_free. */
bool kernel_text_read(struct kernel_text *text, const char *procfs, struct error *error);
void kernel_text_free(struct kernel_text *text);

#endif
