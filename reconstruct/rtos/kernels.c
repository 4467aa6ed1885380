#include "reconstruct/rtos/kernels.h"

#include "base/memory.h"

static const struct {
    const char *name;
    enum switch_style style;
} switches[] = {
    {"vTaskSwitchContext", SWITCH_AT_EXCEPTION_RETURN}, /* FreeRTOS */
    {"xPortStartScheduler", SWITCH_AT_EXCEPTION_RETURN},
    {"z_arm_pendsv", SWITCH_AT_EXCEPTION_RETURN}, /* Zephyr */
    {"z_arm_do_swap", SWITCH_AT_EXCEPTION_RETURN},
    {"z_arm_context_switch", SWITCH_AT_RETURN},
    {"z_arm64_context_switch", SWITCH_AT_RETURN},
    {"_tx_thread_schedule", SWITCH_BY_SCHEDULER}, /* ThreadX */
};

static const char *const wrappers[] = {"z_thread_entry", "_tx_thread_shell_entry"};

bool kernel_is_in(const struct image *image)
{
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (symbols_named(image, switches[i].name))
            return true;
    return false;
}

void kernel_declare_watches(const struct image *image, struct watch_list *list)
{
    enum machine machine = image_machine(image);
    if ((machine != MACHINE_ARM && machine != MACHINE_ARM64) || image_go(image))
        return;
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        const struct symbol *symbol = symbols_named(image, switches[i].name);
        if (symbol)
            watch_list_add(list, WATCH_ARRIVALS, symbol->start, symbol->start + 1, 0);
    }
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        const struct symbol *symbol = symbols_named(image, wrappers[i]);
        if (symbol)
            watch_list_add(list, WATCH_BRANCHES, symbol->start, symbol->end, 0);
    }
}

enum switch_style kernel_switch_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (strcmp(name, switches[i].name) == 0)
            return switches[i].style;
    return SWITCH_NONE;
}

enum switch_style kernel_switch_of(const struct functions *functions, uint32_t function)
{
    return kernel_switch_named(functions_get(functions, function)->name);
}

enum switch_style kernel_switch_entered(const struct functions *functions,
                                        const struct flow_event *event)
{
    bool enters = event->kind == FLOW_CALL || event->kind == FLOW_JUMP || event->kind == FLOW_ON;
    return enters && event->flags & FLOW_PINNED && event->flags & FLOW_TO_ENTRY
               ? kernel_switch_of(functions, event->to_function)
               : SWITCH_NONE;
}

bool kernel_is_task_wrapper(const struct functions *functions, uint32_t function)
{
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (strcmp(functions_get(functions, function)->name, wrappers[i]) == 0)
            return true;
    return false;
}
