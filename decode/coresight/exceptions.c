#include "decode/coresight/exceptions.h"

#include "base/memory.h"

#include <stdio.h>

enum exception_role {
    ROLE_NONE,
    ROLE_HALT,
    ROLE_CALL,
    ROLE_FAULT,
};

struct fixed_exception {
    const char *name;
    enum exception_role role;
};

static const struct fixed_exception v3[] = {
    [1] = {"debug halt", ROLE_HALT},
    [2] = {"SMC", ROLE_NONE},
    [3] = {"Hyp trap", ROLE_NONE},
    [4] = {"async abort", ROLE_FAULT},
    [5] = {"ThumbEE check", ROLE_NONE},
    [8] = {"reset", ROLE_NONE},
    [9] = {"undefined", ROLE_FAULT},
    [10] = {"SVC", ROLE_CALL},
    [11] = {"prefetch abort", ROLE_FAULT},
    [12] = {"data abort", ROLE_FAULT},
    [13] = {"generic", ROLE_NONE},
    [14] = {"IRQ", ROLE_NONE},
    [15] = {"FIQ", ROLE_NONE},
};

static const struct fixed_exception v3_m[] = {
    [9] = {"UsageFault", ROLE_FAULT}, [10] = {"NMI", ROLE_NONE},
    [11] = {"SVC", ROLE_CALL},        [12] = {"DebugMonitor", ROLE_NONE},
    [13] = {"MemManage", ROLE_FAULT}, [14] = {"PendSV", ROLE_NONE},
    [15] = {"SysTick", ROLE_NONE},    [17] = {"reset", ROLE_NONE},
    [19] = {"HardFault", ROLE_FAULT}, [21] = {"BusFault", ROLE_FAULT},
};

/* Instruction and data faults are how an operating system pages memory in, so they are no sign of
 * trouble. */
static const struct fixed_exception v4[] = {
    [0] = {"reset", ROLE_NONE},
    [1] = {"debug halt", ROLE_HALT},
    [2] = {"SVC", ROLE_CALL},
    [3] = {"trap", ROLE_NONE},
    [4] = {"SError", ROLE_FAULT},
    [6] = {"breakpoint", ROLE_NONE},
    [7] = {"watchpoint", ROLE_NONE},
    [10] = {"alignment fault", ROLE_NONE},
    [11] = {"instruction fault", ROLE_NONE},
    [12] = {"data fault", ROLE_NONE},
    [14] = {"IRQ", ROLE_NONE},
    [15] = {"FIQ", ROLE_NONE},
};

static const struct fixed_exception v4_m[] = {
    [1] = {"reset", ROLE_NONE},         [2] = {"NMI", ROLE_NONE},
    [3] = {"HardFault", ROLE_FAULT},    [4] = {"MemManage", ROLE_FAULT},
    [5] = {"BusFault", ROLE_FAULT},     [6] = {"UsageFault", ROLE_FAULT},
    [7] = {"SecureFault", ROLE_FAULT},  [11] = {"SVC", ROLE_CALL},
    [12] = {"DebugMonitor", ROLE_NONE}, [14] = {"PendSV", ROLE_NONE},
    [15] = {"SysTick", ROLE_NONE},      [24] = {"debug halt", ROLE_HALT},
    [25] = {"lazy FP push", ROLE_NONE}, [26] = {"lockup", ROLE_FAULT},
};

/* Zeroed for a number that the architecture does not name. */
static struct fixed_exception fixed_exception(const struct trace_unit *unit, unsigned number)
{
#define ENTRY_IN(table) (number < COUNT_OF(table) ? (table)[number] : (struct fixed_exception){0})
    if (unit->profile == PROFILE_M)
        return unit_is_v4(unit) ? ENTRY_IN(v4_m) : ENTRY_IN(v3_m);
    return unit_is_v4(unit) ? ENTRY_IN(v4) : ENTRY_IN(v3);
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
    const char *fixed = fixed_exception(unit, number).name;
    if (fixed)
        snprintf(name.text, sizeof name.text, "[%s]", fixed);
    else if (interrupt_of(unit, number) >= 0)
        snprintf(name.text, sizeof name.text, "[IRQ %d]", interrupt_of(unit, number));
    else
        snprintf(name.text, sizeof name.text, "[exception %u]", number);
    return name;
}

bool exception_is_fault(const struct trace_unit *unit, unsigned number)
{
    return fixed_exception(unit, number).role == ROLE_FAULT;
}

bool exception_is_halt(const struct trace_unit *unit, unsigned number)
{
    return fixed_exception(unit, number).role == ROLE_HALT;
}

bool exception_is_call(const struct trace_unit *unit, unsigned number)
{
    return fixed_exception(unit, number).role == ROLE_CALL;
}
