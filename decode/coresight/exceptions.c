#include "decode/coresight/exceptions.h"

#include "base/memory.h"

#include <stdio.h>

static const char halt[] = "debug halt", call[] = "SVC";

static const char *const v3_names[] = {
    NULL,    halt,        "SMC", "Hyp trap",       "async abort", "ThumbEE check", NULL,  NULL,
    "reset", "undefined", call,  "prefetch abort", "data abort",  "generic",       "IRQ", "FIQ",
};

static const char *const v3_m_names[] = {
    [9] = "UsageFault", [10] = "NMI",     [11] = call,    [12] = "DebugMonitor", [13] = "MemManage",
    [14] = "PendSV",    [15] = "SysTick", [17] = "reset", [19] = "HardFault",    [21] = "BusFault",
};

static const char *const v4_names[] = {
    "reset",      halt,         call,  "trap", "SError",          NULL,
    "breakpoint", "watchpoint", NULL,  NULL,   "alignment fault", "instruction fault",
    "data fault", NULL,         "IRQ", "FIQ",
};

static const char *const v4_m_names[] = {
    [1] = "reset",         [2] = "NMI",        [3] = "HardFault",   [4] = "MemManage",
    [5] = "BusFault",      [6] = "UsageFault", [7] = "SecureFault", [11] = call,
    [12] = "DebugMonitor", [14] = "PendSV",    [15] = "SysTick",    [24] = halt,
    [25] = "lazy FP push", [26] = "lockup",
};

static const char *fixed_name(const struct trace_unit *unit, unsigned number)
{
#define NAME_IN(names) (number < COUNT_OF(names) ? (names)[number] : NULL)
    if (unit->profile == PROFILE_M)
        return unit_is_v4(unit) ? NAME_IN(v4_m_names) : NAME_IN(v3_m_names);
    return unit_is_v4(unit) ? NAME_IN(v4_names) : NAME_IN(v3_names);
}

/* The number of an M-profile core's external interrupt, or -1. */
static int interrupt_of(const struct trace_unit *unit, unsigned number)
{
    if (unit->profile != PROFILE_M)
        return -1;
    if (!unit_is_v4(unit))
        return number >= 24 ? (int)number - 16 : number <= 8 ? (int)number % 8 : -1;
    return number >= 0x208 ? (int)number - 0x200 : number / 8 == 2 ? (int)number % 8 : -1;
}

struct short_text exception_name(const struct trace_unit *unit, unsigned number)
{
    struct short_text name;
    const char *fixed = fixed_name(unit, number);
    if (fixed)
        snprintf(name.text, sizeof name.text, "[%s]", fixed);
    else if (interrupt_of(unit, number) >= 0)
        snprintf(name.text, sizeof name.text, "[IRQ %d]", interrupt_of(unit, number));
    else
        snprintf(name.text, sizeof name.text, "[exception %u]", number);
    return name;
}

bool exception_is_halt(const struct trace_unit *unit, unsigned number)
{
    return fixed_name(unit, number) == halt;
}

bool exception_is_call(const struct trace_unit *unit, unsigned number)
{
    return fixed_name(unit, number) == call;
}
