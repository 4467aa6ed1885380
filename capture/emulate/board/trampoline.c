#include "capture/emulate/board/trampoline.h"

#include "base/memory.h"
#include "image/contents.h"

/* Every Cortex-M has these instructions. A table of words follows: the address of CPUID, that of
 * the task pointer, and from entry 2 on the handlers. */
static const uint16_t code[] = {
    0xb40f,         /* push {r0-r3} */
    0x4670,         /* mov r0, lr */
    0x0740,         /* lsls r0, #29: which stack has the frame? */
    0xa804,         /* add r0, sp, #16 */
    0xd501,         /* bpl over the next */
    0xf3ef, 0x8009, /* mrs r0, psp */
    0x6980,         /* ldr r0, [r0, #24]: the stacked PC */
    0xa106,         /* adr r1, table */
    0x680a,         /* ldr r2, [r1] */
    0x6010,         /* str r0, [r2] */
    0x6848,         /* ldr r0, [r1, #4] */
    0x6800,         /* ldr r0, [r0] */
    0x6010,         /* str r0, [r2] */
    0xf3ef, 0x8005, /* mrs r0, ipsr */
    0x0080,         /* lsls r0, #2 */
    0x5808,         /* ldr r0, [r1, r0] */
    0x9003,         /* str r0, [sp, #12] */
    0xbd07,         /* pop {r0-r2, pc} */
    0xf3ef, 0x8009, /* mrs r0, psp: the stack reader */
};

bool trampoline_install(struct trampoline *trampoline, struct remote *remote,
                        const struct image *firmware, const struct vector_table *vectors,
                        uint32_t task_pointer)
{
    const uint32_t margin = 16;
    uint32_t start =
        ((uint32_t)image_end_of_region(firmware, vectors->address) + 2 * margin) & -margin;
    uint32_t table = start + sizeof code;
    *trampoline = (struct trampoline){start, table, table - 4};
    for (uint32_t i = 0; i < COUNT_OF(code); i += 2)
        remote_put(remote, start + 2 * i, code[i] | (uint32_t)code[i + 1] << 16);
    remote_put(remote, table, CORTEX_M_PRIVATE_BUS + 0xed00);
    remote_put(remote, table + 4, task_pointer ? task_pointer : table + 4 * CORTEX_M_HARD_FAULT);
    for (uint32_t i = CORTEX_M_NMI; i < vectors->count; i++) {
        bool is_diverted = vectors->handlers[i] && !cortex_m_is_fault(i);
        remote_put(remote, table + 4 * i, is_diverted ? vectors->handlers[i] | 1 : 0);
        if (is_diverted)
            remote_put(remote, (uint32_t)vectors->address + 4 * i, start | 1);
    }
    return (uint16_t)remote_get(remote, start) == code[0];
}
