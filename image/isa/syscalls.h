/* The names of Linux's system calls, from libseccomp. */
#ifndef IMAGE_ISA_SYSCALLS_H
#define IMAGE_ISA_SYSCALLS_H

#include "base/text.h"
#include "image/image.h"

enum {
    SYSCALL_X32_BIT = 0x40000000
};

/* "read", or "syscall_999" for a number that `abi` lacks. The ABI is that of the calling code, not
 * of the kernel: MACHINE_X86 for `int $0x80`, and MACHINE_ARM for a 32-bit program on arm64. x32's
 * numbers are MACHINE_X86_64's. It searches a table, so keep the result of a frequent call. */
struct short_text syscall_name_in(enum machine abi, int64_t number);

#endif
