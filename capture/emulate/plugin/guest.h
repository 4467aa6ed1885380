/* The emulated program's registers and memory. The plugin's state is global, as QEMU's callbacks
 * carry none. */
#ifndef CAPTURE_EMULATE_PLUGIN_GUEST_H
#define CAPTURE_EMULATE_PLUGIN_GUEST_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The places of registers, in words from the start of where they are saved. */
struct register_layout {
    unsigned pc, sp, fp;
    unsigned link;         /* arm64 only */
    unsigned arguments[3]; /* as C passes them */
    unsigned go_arguments[3], g;
};

struct guest_syscalls {
    int64_t mmap, mprotect, sigaction, clone, clone3, execve, execveat, exit, prctl;
};

struct guest_machine {
    const char *qemu_name;
    unsigned elf_machine;
    struct register_layout running;     /* in QEMU's CPU state */
    struct register_layout interrupted; /* in a signal frame */
    struct guest_syscalls syscalls;
};

struct guest {
    struct guest_machine machine;
    bool is_arm64;
    uintptr_t base;         /* from a guest address to the host's */
    char program[PATH_MAX]; /* the ELF that runs */
};

extern struct guest guest;

/* Returns false for a machine that we cannot trace. */
bool guest_choose(const char *qemu_name);

static inline void *guest_pointer(uint64_t address)
{
    return (void *)(guest.base + address);
}

/* `address` must be mapped. */
static inline uint64_t guest_word(uint64_t address)
{
    uint64_t word;
    memcpy(&word, guest_pointer(address), sizeof word);
    return word;
}

/* Copies from an address that may be bad. */
bool guest_read(void *bytes, uint64_t address, size_t size);
/* The string at an address that may be bad, or NULL. */
char *guest_string(uint64_t address);

/* Where a function that has no frame returns to. */
uint64_t guest_link(const uint64_t *registers, const struct register_layout *layout);

#endif
