/* QEMU does not say where an exception will resume, and stopping the core to look would move its
 * clock on. So each vector but the faults' is pointed at a few instructions that are put after the
 * firmware. They write that address, and then the task pointer's value, to the read-only CPUID
 * register, where QEMU logs them. They then jump to the handler, with its registers as they were.
 */
#ifndef CAPTURE_EMULATE_BOARD_TRAMPOLINE_H
#define CAPTURE_EMULATE_BOARD_TRAMPOLINE_H

#include "capture/board/remote.h"

#define TRAMPOLINE_EVENT "nvic_sysreg_write"
/* What comes before each value in the log. */
#define TRAMPOLINE_WRITE "addr 0xd00 data "

struct trampoline {
    uint32_t start, end;
    /* One more instruction, which loads the process stack pointer into r0. QEMU 7 does not show
     * that register. */
    uint32_t stack_reader;
};

static inline bool trampoline_holds(const struct trampoline *trampoline, uint32_t address)
{
    return address >= trampoline->start && address < trampoline->end;
}

/* `task_pointer` is an address, or 0. Returns false if the board has no memory there. */
bool trampoline_install(struct trampoline *trampoline, struct remote *remote,
                        const struct image *firmware, const struct vector_table *vectors,
                        uint32_t task_pointer);

#endif
