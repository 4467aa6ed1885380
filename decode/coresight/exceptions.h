/* What the exception numbers of each protocol and profile mean. */
#ifndef DECODE_CORESIGHT_EXCEPTIONS_H
#define DECODE_CORESIGHT_EXCEPTIONS_H

#include "base/text.h"
#include "decode/coresight/unit.h"

/* The name of its frame, such as "[HardFault]" or "[IRQ 12]". */
struct short_text exception_name(const struct trace_unit *unit, unsigned number);
/* Whether the code did something wrong, such as a bad access. */
bool exception_is_fault(const struct trace_unit *unit, unsigned number);
/* Whether a debugger stopped the core. */
bool exception_is_halt(const struct trace_unit *unit, unsigned number);
/* Whether an instruction asked for it, such as SVC. */
bool exception_is_call(const struct trace_unit *unit, unsigned number);

#endif
