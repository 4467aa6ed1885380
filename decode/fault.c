#include "decode/fault.h"

#include "base/memory.h"

#include <stdio.h>
#include <strings.h>

enum {
    MMFAR_IS_VALID = 1 << 7,
    BFAR_IS_VALID = 1 << 15,
    HFSR_BAD_VECTOR = 1 << 1,
    HFSR_FORCED = 1 << 30,
    DATA_VIOLATION_BIT = 1,
    PRECISE_ERROR_BIT = 9,
};

/* By the bit of CFSR. Its first byte is MemManage's, the second BusFault's, the rest UsageFault's.
 */
static const char *const causes[32] = {
    [0] = "code ran from memory that forbids execution",
    [DATA_VIOLATION_BIT] = "a load or store broke the memory protection",
    [3] = "restoring registers after an exception broke the memory protection",
    [4] = "saving registers for an exception broke the memory protection, as a stack overflow does",
    [5] = "saving floating-point registers broke the memory protection",
    [8] = "an instruction could not be fetched",
    [PRECISE_ERROR_BIT] = "a load or store failed",
    [10] = "a buffered store failed, some instructions before the fault was taken",
    [11] = "registers could not be restored after an exception",
    [12] = "registers could not be saved for an exception, as after a stack overflow",
    [13] = "floating-point registers could not be saved",
    [16] = "an undefined instruction",
    [17] = "the core left Thumb state, as after a call through a null or even pointer",
    [18] = "an exception returned with a bad EXC_RETURN or a damaged frame",
    [19] = "a floating-point or coprocessor instruction ran while its unit was off",
    [20] = "the stack overflowed its limit",
    [24] = "an unaligned access",
    [25] = "division by zero",
};

static uint32_t *register_named(struct fault_registers *registers, const char *name)
{
    return strcasecmp(name, "CFSR") == 0    ? &registers->cfsr
           : strcasecmp(name, "HFSR") == 0  ? &registers->hfsr
           : strcasecmp(name, "MMFAR") == 0 ? &registers->mmfar
           : strcasecmp(name, "BFAR") == 0  ? &registers->bfar
                                            : NULL;
}

bool fault_registers_parse(const char *text, struct fault_registers *registers, struct error *error)
{
    for (const char *rest = text; *rest; rest += strspn(rest, ", ")) {
        char name[8], value[32];
        int length = 0;
        uint64_t number;
        if (sscanf(rest, " %7[^= ] = %31[^, ]%n", name, value, &length) != 2 ||
            !register_named(registers, name) || !text_parse_number(value, &number) ||
            number > UINT32_MAX) {
            error_format(error, "cannot read --fault '%s'", text);
            return error_hint(error, "give any of CFSR, HFSR, MMFAR and BFAR, as in "
                                     "CFSR=0x8200,BFAR=0x30000000");
        }
        *register_named(registers, name) = (uint32_t)number;
        rest += length;
    }
    return true;
}

char *fault_registers_format(const struct fault_registers *registers)
{
    return xasprintf("CFSR=0x%x,HFSR=0x%x,MMFAR=0x%x,BFAR=0x%x", registers->cfsr, registers->hfsr,
                     registers->mmfar, registers->bfar);
}

char *fault_describe(const struct fault_registers *registers)
{
    struct buffer text = {0};
    for (unsigned bit = 0; bit < COUNT_OF(causes); bit++) {
        if (!(registers->cfsr >> bit & 1) || !causes[bit])
            continue;
        buffer_printf(&text, "%s%s: %s", text.size ? "; " : "",
                      bit < 8    ? "MemManage"
                      : bit < 16 ? "BusFault"
                                 : "UsageFault",
                      causes[bit]);
        if (bit == DATA_VIOLATION_BIT && registers->cfsr & MMFAR_IS_VALID)
            buffer_printf(&text, " at address 0x%08x", registers->mmfar);
        if (bit == PRECISE_ERROR_BIT && registers->cfsr & BFAR_IS_VALID)
            buffer_printf(&text, " at address 0x%08x", registers->bfar);
    }
    if (text.size && registers->hfsr & HFSR_FORCED)
        buffer_text(&text, "; it escalated to a HardFault");
    else if (registers->hfsr & HFSR_FORCED)
        buffer_text(&text, "HardFault: an exception could not be taken, such as an SVC while "
                           "interrupts were masked");
    if (registers->hfsr & HFSR_BAD_VECTOR)
        buffer_printf(&text, "%sHardFault: the vector table could not be read",
                      text.size ? "; " : "");
    if (registers->hfsr >> 31)
        buffer_printf(&text, "%sHardFault: a breakpoint was hit with no debugger attached",
                      text.size ? "; " : "");
    return text.size ? buffer_string(&text) : NULL;
}
