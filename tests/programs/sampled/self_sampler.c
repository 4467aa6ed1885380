/* Linked into a static arm64 program, it takes samples from a timer's signal and writes them to
 * perf.data as `perf record --call-graph dwarf -o -` would. QEMU has no perf events of its own. */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __aarch64__
enum {
    PERIOD = 1000 * 1000,
    REGISTERS = 33, /* x0 to x30, sp and pc */
    STACK_SIZE = 8192,
    RECORD_ATTR = 64,
    RECORD_FEATURE = 80,
    FEATURE_ARCH = 6,
    HAS_RESTORER = 0x04000000,
};

extern char __executable_start[], __etext[];
static int output;
static char *stack_end;

static void put(const void *bytes, size_t size)
{
    if (write(output, bytes, size) != (ssize_t)size)
        abort();
}

static void put_record(uint32_t type, const void *body, size_t size)
{
    put(&(struct perf_event_header){type, PERF_RECORD_MISC_USER, (uint16_t)(8 + size)}, 8);
    put(body, size);
}

static void take_sample(int number, siginfo_t *information, void *context)
{
    static struct {
        uint64_t ip, thread, time, abi, registers[REGISTERS], room;
        char stack[STACK_SIZE];
        uint64_t size;
    } sample = {.thread = 0x100000001, .abi = PERF_SAMPLE_REGS_ABI_64, .room = STACK_SIZE};
    const mcontext_t *state = &((ucontext_t *)context)->uc_mcontext;
    memcpy(sample.registers, state->regs, sizeof state->regs);
    sample.registers[31] = state->sp;
    sample.registers[32] = sample.ip = state->pc;
    sample.time += PERIOD;
    size_t depth = (size_t)(stack_end - (char *)state->sp);
    sample.size = depth < STACK_SIZE ? depth : STACK_SIZE;
    memcpy(sample.stack, (char *)state->sp, sample.size);
    put_record(PERF_RECORD_SAMPLE, &sample, sizeof sample);
}

/* As in the kernel's vDSO: it has no unwind table. */
void trampoline(void);
__asm__(
    ".text; nop; .globl trampoline; .type trampoline, %function; trampoline: mov x8, 139; svc 0;"
    ".size trampoline, 8");

void set_handler(int number, void (*function)(int))
{
    uint64_t action[] = {(uintptr_t)function, HAS_RESTORER, (uintptr_t)trampoline, 0};
    syscall(SYS_rt_sigaction, number, action, NULL, 8);
}

__attribute__((constructor)) static void start(int argc, char **argv)
{
    stack_end = (char *)argv;
    output = creat("perf.data", 0600);
    put("PERFILE2\20\0\0\0\0\0\0\0", 16);
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attr,
        .sample_period = PERIOD,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
                       PERF_SAMPLE_STACK_USER,
        .sample_regs_user = (UINT64_C(1) << REGISTERS) - 1,
        .sample_stack_user = STACK_SIZE,
    };
    put_record(RECORD_ATTR, &attr, sizeof attr);
    struct {
        uint64_t feature;
        uint32_t length;
        char text[12];
    } machine = {FEATURE_ARCH, 12, "aarch64"};
    put_record(RECORD_FEATURE, &machine, sizeof machine);
    struct {
        uint64_t thread, start, size, offset;
        char path[4096];
    } mapping = {0x100000001, (uintptr_t)__executable_start, __etext - __executable_start};
    if (!realpath(argv[0], mapping.path))
        abort();
    put_record(PERF_RECORD_MMAP, &mapping, sizeof mapping);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
}

__attribute__((destructor)) static void stop(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}
#endif
