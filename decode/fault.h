/* What the fault registers of a Cortex-M say. */
#ifndef DECODE_FAULT_H
#define DECODE_FAULT_H

#include "base/buffer.h"
#include "image/cortex_m.h"

/* Reads --fault: CFSR=0x8200,BFAR=0x30000000. */
bool fault_registers_parse(const char *text, struct fault_registers *registers,
                           struct error *error);
/* The other way. The caller frees the result. */
char *fault_registers_format(const struct fault_registers *registers);

/* "UsageFault: division by zero; escalated to a HardFault". The caller frees it. NULL if they show
 * no fault. */
char *fault_describe(const struct fault_registers *registers);

#endif
