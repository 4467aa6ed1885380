#include "kernel.h"

#define SYSTICK_CONTROL REGISTER(0xe000e010)
#define SYSTICK_RELOAD REGISTER(0xe000e014)
#define ICSR REGISTER(0xe000ed04)
#define SHPR3 REGISTER(0xe000ed20)

enum {
    MAX_TASKS = 4,
    STACK_WORDS = 256,
    SAVED_WORDS = 16,
    TICK_CYCLES = 2500,
    PEND_SV = 1 << 28,
    THUMB_STATE = 1 << 24,
};

struct task {
    uint32_t stack[STACK_WORDS];
    uint32_t *saved;
    unsigned sleep;
};

static struct task tasks[MAX_TASKS];
static unsigned task_count;
static struct task *volatile current_task;

void task_create(void (*function)(void))
{
    struct task *task = &tasks[task_count++];
    task->saved = task->stack + STACK_WORDS - SAVED_WORDS;
    task->stack[STACK_WORDS - 1] = THUMB_STATE;
    task->stack[STACK_WORDS - 2] = (uint32_t)(uintptr_t)function & ~1U;
}

_Noreturn void kernel_start(void)
{
    SHPR3 = 0xc0e00000; /* SysTick and PendSV give way to every other interrupt */
    SYSTICK_RELOAD = TICK_CYCLES - 1;
    SYSTICK_CONTROL = 7;
    for (;;)
        ICSR = PEND_SV;
}

void task_sleep(unsigned ticks)
{
    current_task->sleep = ticks;
    ICSR = PEND_SV;
    __asm__ volatile("isb");
}

void SysTick_Handler(void)
{
    for (unsigned i = 0; i < task_count; i++)
        tasks[i].sleep -= tasks[i].sleep > 0;
    ICSR = PEND_SV;
}

/* One task must never sleep. */
__attribute__((used)) uint32_t *switch_task(uint32_t *stack)
{
    struct task *next = current_task ? current_task : &tasks[task_count - 1];
    if (stack)
        next->saved = stack;
    do
        next = next == &tasks[task_count - 1] ? tasks : next + 1;
    while (next->sleep);
    current_task = next;
    return next->saved;
}
