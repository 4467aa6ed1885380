#include "capture/emulate/plugin/guest.h"

#include <elf.h>
#include <sys/uio.h>
#include <unistd.h>

struct guest guest;

/* Where the general registers start. QEMU keeps AArch32's before AArch64's. */
enum {
    ARM64_RUNNING = 8,
    ARM64_FRAME = 39,
    X86_FRAME = 6,
};

static const struct guest_machine machines[] = {
    {
        .qemu_name = "x86_64",
        .elf_machine = EM_X86_64,
        .running = {.pc = 16,
                    .sp = 4,
                    .fp = 5,
                    .arguments = {7, 6, 2},
                    .go_arguments = {0, 3, 1},
                    .g = 14},
        .interrupted = {.pc = X86_FRAME + 16,
                        .sp = X86_FRAME + 15,
                        .fp = X86_FRAME + 10,
                        .arguments = {X86_FRAME + 8, X86_FRAME + 9, X86_FRAME + 12},
                        .g = X86_FRAME + 6},
        .syscalls = {.mmap = 9,
                     .mprotect = 10,
                     .sigaction = 13,
                     .clone = 56,
                     .clone3 = 435,
                     .execve = 59,
                     .execveat = 322,
                     .exit = 60,
                     .prctl = 157},
    },
    {
        .qemu_name = "aarch64",
        .elf_machine = EM_AARCH64,
        .running = {.pc = ARM64_RUNNING + 32,
                    .sp = ARM64_RUNNING + 31,
                    .fp = ARM64_RUNNING + 29,
                    .link = ARM64_RUNNING + 30,
                    .arguments = {ARM64_RUNNING, ARM64_RUNNING + 1, ARM64_RUNNING + 2},
                    .go_arguments = {ARM64_RUNNING, ARM64_RUNNING + 1, ARM64_RUNNING + 2},
                    .g = ARM64_RUNNING + 28},
        .interrupted = {.pc = ARM64_FRAME + 32,
                        .sp = ARM64_FRAME + 31,
                        .fp = ARM64_FRAME + 29,
                        .link = ARM64_FRAME + 30,
                        .arguments = {ARM64_FRAME, ARM64_FRAME + 1, ARM64_FRAME + 2},
                        .g = ARM64_FRAME + 28},
        .syscalls = {.mmap = 222,
                     .mprotect = 226,
                     .sigaction = 134,
                     .clone = 220,
                     .clone3 = 435,
                     .execve = 221,
                     .execveat = 281,
                     .exit = 93,
                     .prctl = 167},
    },
};

bool guest_choose(const char *qemu_name)
{
    for (size_t i = 0; i < sizeof machines / sizeof *machines; i++) {
        if (strcmp(qemu_name, machines[i].qemu_name) == 0) {
            guest.machine = machines[i];
            guest.is_arm64 = machines[i].elf_machine == EM_AARCH64;
            return true;
        }
    }
    return false;
}

bool guest_read(void *bytes, uint64_t address, size_t size)
{
    struct iovec to = {bytes, size}, from = {guest_pointer(address), size};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)size;
}

char *guest_string(uint64_t address)
{
    char piece[1024];
    for (uint64_t at = address;;) {
        size_t size = sizeof piece - at % sizeof piece;
        if (!guest_read(piece, at, size))
            return NULL;
        if (memchr(piece, 0, size))
            return guest_pointer(address);
        at += size;
    }
}

uint64_t guest_link(const uint64_t *registers, const struct register_layout *layout)
{
    uint64_t link = guest.is_arm64 ? registers[layout->link] : 0;
    if (!guest.is_arm64)
        guest_read(&link, registers[layout->sp], sizeof link);
    return link;
}
