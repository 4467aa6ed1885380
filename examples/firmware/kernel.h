/* A very small kernel: tasks of equal priority take turns, and can sleep. */
#ifndef KERNEL_H
#define KERNEL_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(uintptr_t)(address))

void task_create(void (*function)(void));

_Noreturn void kernel_start(void);
void task_sleep(unsigned ticks);

void SysTick_Handler(void);
/* For PendSV_Handler: takes the stack pointer of one task, and gives that of the next. */
uint32_t *switch_task(uint32_t *stack);

#endif
