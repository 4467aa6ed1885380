/* usage: coroutines WAY
 * Three coroutines and the main stack take turns, in an irregular order. WAY is how they switch:
 * "longjmp", "scheduler" (longjmp from a helper), or the bare "return", "jump" or "label". */
#include "mark.h"

#include <setjmp.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

enum {
    STACK_WORDS = 16384,
    SAVED_WORDS = 22, /* by each bare switch, with the address to resume at */
};

/* Each saves the registers and then the stack pointer in `*from`, and takes those at `to`. */
void switch_by_return(void **from, void *to);
void switch_by_jump(void **from, void *to);
void switch_by_label(void **from, void *to);

#define BEGIN(name) ".text; .p2align 4; .type " name ", %function; " name ":"
#define END(name) ".size " name ", . - " name ";"
#ifdef __x86_64__
#define RESUME_WORD (SAVED_WORDS - 1)
#define SWAP                                                                                       \
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; sub $120, %rsp;"            \
    "mov %rsp, (%rdi); mov %rsi, %rsp;"                                                            \
    "add $120, %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx;"
#define BY_RETURN SWAP "ret;"
#define BY_JUMP SWAP "pop %rax; jmp *%rax;"
#define BY_LABEL "lea 1f(%rip), %rax; push %rax;" SWAP "pop %rax; jmp *%rax; 1: ret;"
#else
#define RESUME_WORD 12
#define PAIRS(op)                                                                                  \
    op " x19, x20, [sp];" op " x21, x22, [sp, 16];" op " x23, x24, [sp, 32];" op                   \
       " x25, x26, [sp, 48];" op " x27, x28, [sp, 64];" op " x29, x30, [sp, 80];"
#define SWAP                                                                                       \
    "sub sp, sp, 176;" PAIRS("stp") "str x4, [sp, 96]; mov x2, sp; str x2, [x0]; mov sp, "         \
                                    "x1;" PAIRS("ldp") "ldr x4, [sp, 96]; add sp, sp, 176;"
#define BY_RETURN "mov x4, x30;" SWAP "ret x4;"
#define BY_JUMP "mov x4, x30;" SWAP "br x4;"
#define BY_LABEL "adr x4, 1f;" SWAP "br x4; 1: ret;"
#endif

__asm__(BEGIN("switch_by_return") BY_RETURN END("switch_by_return"));
__asm__(BEGIN("switch_by_jump") BY_JUMP END("switch_by_jump"));
__asm__(BEGIN("switch_by_label") BY_LABEL END("switch_by_label"));

static struct task {
    _Alignas(16) void *stack[STACK_WORDS];
    void *stack_pointer;
    jmp_buf place;
    ucontext_t start;
    int has_begun;
} tasks[4], *current = tasks;

static void (*bare_switch)(void **from, void *to);
static int has_scheduler, turn;

static inline __attribute__((always_inline)) void resume(struct task *task)
{
    if (task->has_begun++)
        _longjmp(task->place, 1);
    setcontext(&task->start);
}

static CALLED void schedule(struct task *task)
{
    resume(task);
    STAY();
}

static CALLED void yield(void)
{
    static const char order[] = "1230321020131230";
    struct task *old = current;
    current = &tasks[order[turn++ % 16] - '0'];
    if (bare_switch)
        bare_switch(&old->stack_pointer, current->stack_pointer);
    else if (_setjmp(old->place))
        STAY();
    else if (has_scheduler)
        schedule(current);
    else
        resume(current);
    mark();
    STAY();
}

static CALLED void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        yield();
    STAY();
}

#define COROUTINE(name, depth)                                                                     \
    static CALLED void name(void)                                                                  \
    {                                                                                              \
        for (;;) {                                                                                 \
            descend(depth);                                                                        \
            mark();                                                                                \
        }                                                                                          \
    }

COROUTINE(coroutine_a, 0)
COROUTINE(coroutine_b, 2)
COROUTINE(coroutine_c, 2)

static void prepare(struct task *task, void (*function)(void))
{
    /* x86 enters a function with its return address pushed. That is 0, which ends unwinding. */
    int words_after_resume = SAVED_WORDS - (RESUME_WORD + 1);
    void **saved = task->stack + STACK_WORDS - SAVED_WORDS - !words_after_resume;
    saved[RESUME_WORD] = (void *)(uintptr_t)function;
    task->stack_pointer = saved;
    if (bare_switch)
        return;
    getcontext(&task->start);
    task->start.uc_stack = (stack_t){.ss_sp = task->stack, .ss_size = sizeof task->stack};
    makecontext(&task->start, function, 0);
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "";
    has_scheduler = strcmp(way, "scheduler") == 0;
    bare_switch = strcmp(way, "return") == 0  ? switch_by_return
                  : strcmp(way, "jump") == 0  ? switch_by_jump
                  : strcmp(way, "label") == 0 ? switch_by_label
                                              : NULL;
    tasks->has_begun = 1;
    prepare(&tasks[1], coroutine_a);
    prepare(&tasks[2], coroutine_b);
    prepare(&tasks[3], coroutine_c);
    for (int i = 0; i < 6; i++)
        descend(i % 3);
    return 0;
}
