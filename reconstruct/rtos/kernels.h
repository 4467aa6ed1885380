/* The functions at which FreeRTOS, Zephyr and ThreadX change tasks. */
#ifndef RECONSTRUCT_RTOS_KERNELS_H
#define RECONSTRUCT_RTOS_KERNELS_H

#include "decode/flow.h"
#include "decode/watch.h"
#include "image/functions.h"

enum switch_style {
    SWITCH_NONE,
    SWITCH_AT_EXCEPTION_RETURN, /* it picks a task, and the outermost handler returns to that */
    SWITCH_AT_RETURN,           /* it returns on the next task's stack */
    SWITCH_BY_SCHEDULER, /* the task is left as it is entered, and it idles until one is ready */
};

bool kernel_is_in(const struct image *image);
void kernel_declare_watches(const struct image *image, struct watch_list *list);
/* How the function that `event` enters switches tasks. */
enum switch_style kernel_switch_entered(const struct functions *functions,
                                        const struct flow_event *event);
enum switch_style kernel_switch_of(const struct functions *functions, uint32_t function);
enum switch_style kernel_switch_named(const char *name);
/* Whether its job is to call a task's own function. Its branches are watched. */
bool kernel_is_task_wrapper(const struct functions *functions, uint32_t function);

#endif
