/* The names of Linux's system calls on x86-64 and arm64. Zeroed memory is ready for use. */
#ifndef DECODE_PERFDATA_SYSCALLS_H
#define DECODE_PERFDATA_SYSCALLS_H

#include "base/string_table.h"
#include "image/image.h"

struct syscall_names {
    struct string_table texts;
    struct map by_number;
};

/* "read"; or "syscall_999" for a number or a machine that it does not know. Use one `names` for one
 * machine. The result lives as long as that does. */
const char *syscall_name(struct syscall_names *names, enum machine machine, int64_t number);
void syscall_names_free(struct syscall_names *names);

#endif
