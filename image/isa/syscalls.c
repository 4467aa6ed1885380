#include "image/isa/syscalls.h"

#include <inttypes.h>
#include <seccomp.h>
#include <stdio.h>

/* The caller frees the result, which is NULL for an unknown call. */
static char *resolve(enum machine abi, int number)
{
    switch (abi) {
    case MACHINE_X86:
        return seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86, number);
    case MACHINE_X86_64:
        return seccomp_syscall_resolve_num_arch(
            number & SYSCALL_X32_BIT ? SCMP_ARCH_X32 : SCMP_ARCH_X86_64, number);
    case MACHINE_ARM:
        return seccomp_syscall_resolve_num_arch(SCMP_ARCH_ARM, number);
    case MACHINE_ARM64:
        return seccomp_syscall_resolve_num_arch(SCMP_ARCH_AARCH64, number);
    default:
        return NULL;
    }
}

struct short_text syscall_name_in(enum machine abi, int64_t number)
{
    /* libseccomp gives negative numbers to the calls that an ABI lacks. */
    char *known = number >= 0 && number <= INT32_MAX ? resolve(abi, (int)number) : NULL;
    struct short_text name;
    if (known)
        snprintf(name.text, sizeof name.text, "%s", known);
    else
        snprintf(name.text, sizeof name.text, "syscall_%" PRId64, number);
    free(known);
    return name;
}
