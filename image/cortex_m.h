/* The exceptions of a Cortex-M core, by the numbers that the core itself uses, and the vector table
 * that leads to their handlers. The Armv7-M and Armv8-M manuals describe both. */
#ifndef IMAGE_CORTEX_M_H
#define IMAGE_CORTEX_M_H

#include "base/text.h"
#include "image/image.h"

enum cortex_m_exception {
    CORTEX_M_RESET = 1,
    CORTEX_M_NMI,
    CORTEX_M_HARD_FAULT,
    CORTEX_M_SECURE_FAULT = 7,
    CORTEX_M_SVC = 11,
    CORTEX_M_PENDSV = 14,
    CORTEX_M_FIRST_IRQ = 16,
    CORTEX_M_EXCEPTIONS = 512,
};

static inline bool cortex_m_is_fault(unsigned exception)
{
    return exception >= CORTEX_M_HARD_FAULT && exception <= CORTEX_M_SECURE_FAULT;
}

/* Whether a branch to `address` asks for a return from an exception. */
static inline bool cortex_m_is_return_code(uint64_t address)
{
    return address >> 8 == 0xffffff;
}

/* The name of its frame, such as "[HardFault]" or "[IRQ 12]". */
struct short_text cortex_m_exception_name(unsigned exception);

struct vector_table {
    uint64_t address;
    unsigned count;
    uint32_t handlers[CORTEX_M_EXCEPTIONS]; /* with no Thumb bit; 0 for none */
};

/* Finds the table by what it holds, since every toolchain has another name for it. The image lies
 * at its link addresses plus `bias`. */
bool vector_table_find(const struct image *image, uint64_t bias, struct vector_table *table);

/* What the core notes of a fault. Armv6-M has none of these. */
struct fault_registers {
    uint32_t cfsr, hfsr, mmfar, bfar;
};

enum {
    CORTEX_M_CFSR = 0xed28, /* from CORTEX_M_PRIVATE_BUS */
    CORTEX_M_HFSR = 0xed2c,
    CORTEX_M_MMFAR = 0xed34,
    CORTEX_M_BFAR = 0xed38,
};

#define CORTEX_M_PRIVATE_BUS UINT32_C(0xe0000000)

#endif
