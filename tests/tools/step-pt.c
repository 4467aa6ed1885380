/* step-pt STEPS PROGRAM: runs PROGRAM natively until it sends itself SIGUSR1, then single-steps its
 * main thread and sends it SIGURG now and then. It writes what a processor that traces user space
 * would to trace.pt, each address that ran to ran.txt, and the vDSO to vdso.so. It prints the
 * vDSO's address and the number of signals. It classifies branches itself, and libipt encodes them.
 * step-pt STEPS -p PID does the same to a running process, and then lets it go.
 */
#include "config.h"

#include <stdio.h>

#if defined(HAVE_LIBIPT) && defined(__x86_64__)

#include "base/fatal.h"
#include "tests/support/pt_case.h"

#include <Zydis/Zydis.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PSB_PERIOD = 4001, /* both in instructions */
    SIGNAL_PERIOD = 3001,
    RETURN_STACK_SIZE = 64,
};

struct stepper {
    pid_t pid;
    int memory;
    struct buffer script; /* for pt_case_encode */
    bool is_on;
    char bits[7];
    uint64_t returns[RETURN_STACK_SIZE]; /* the latest first */
};

static void flush_bits(struct stepper *stepper)
{
    if (*stepper->bits)
        buffer_printf(&stepper->script, "tnt:%s ", stepper->bits);
    memset(stepper->bits, 0, sizeof stepper->bits);
}

static void write_bit(struct stepper *stepper, bool taken)
{
    stepper->bits[strlen(stepper->bits)] = taken ? 'T' : 'N';
    if (strlen(stepper->bits) == sizeof stepper->bits - 1)
        flush_bits(stepper);
}

static void write_address(struct stepper *stepper, const char *packet, uint64_t address)
{
    flush_bits(stepper);
    buffer_printf(&stepper->script, "%s:%" PRIx64 " ", packet, address);
}

static void enter_kernel(struct stepper *stepper)
{
    flush_bits(stepper);
    buffer_text(&stepper->script, "pgd ");
    stepper->is_on = false;
}

static void interrupt(struct stepper *stepper, uint64_t address)
{
    if (!stepper->is_on)
        return;
    write_address(stepper, "fup", address);
    enter_kernel(stepper);
}

static void write_psb(struct stepper *stepper, uint64_t address)
{
    flush_bits(stepper);
    buffer_text(&stepper->script, "psb mode:64 ");
    if (stepper->is_on)
        write_address(stepper, "fup", address);
    buffer_text(&stepper->script, "psbend ");
    memset(stepper->returns, 0, sizeof stepper->returns);
}

/* Returns false if the instruction is not over, as a REP is not after one round. */
static bool trace_instruction(struct stepper *stepper, uint64_t address, uint64_t next)
{
    uint8_t code[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ssize_t size = pread(stepper->memory, code, sizeof code, (off_t)address);
    if (size <= 0 ||
        ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code, (size_t)size, &decoded)))
        BUG("no instruction at %" PRIx64, address);
    if (!stepper->is_on)
        write_address(stepper, "pge", address);
    stepper->is_on = true;

    uint64_t after = address + decoded.length, *returns = stepper->returns;
    size_t rest = sizeof stepper->returns - sizeof *returns;
    ZydisInstructionCategory category = decoded.meta.category;
    if (category == ZYDIS_CATEGORY_SYSCALL) {
        enter_kernel(stepper);
    } else if (category == ZYDIS_CATEGORY_COND_BR) {
        write_bit(stepper, next != after);
    } else if (category == ZYDIS_CATEGORY_RET) {
        if (*returns == next)
            write_bit(stepper, true);
        else
            write_address(stepper, "tip", next);
        memmove(returns, returns + 1, rest);
        returns[RETURN_STACK_SIZE - 1] = 0;
    } else if (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_UNCOND_BR) {
        if (!decoded.raw.imm[0].is_relative)
            write_address(stepper, "tip", next);
        if (category == ZYDIS_CATEGORY_CALL && next != after) {
            memmove(returns + 1, returns, rest);
            *returns = after;
        }
    } else {
        return next != address;
    }
    return true;
}

/* Returns the signal that stops it again. */
static int resume(pid_t pid, enum __ptrace_request how, int signal)
{
    int status;
    if (ptrace(how, pid, NULL, (void *)(intptr_t)signal) != 0 || waitpid(pid, &status, 0) != pid ||
        !WIFSTOPPED(status))
        BUG("the program is gone");
    return WSTOPSIG(status);
}

/* `restarts` says that the kernel will run the system call before that address again, unless it
 * has a signal to deliver first. */
static uint64_t next_address(pid_t pid, bool *restarts)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, pid, NULL, &registers) != 0)
        BUG("cannot read the registers");
    *restarts = (int64_t)registers.orig_rax >= 0 && -registers.rax >= 512 && -registers.rax <= 516;
    return registers.rip;
}

/* Returns the number of signals that it delivered. */
static unsigned step(struct stepper *stepper, uint64_t steps, FILE *ran)
{
    unsigned signals = 0;
    bool restarts;
    uint64_t address = next_address(stepper->pid, &restarts), last_signal = 0;
    write_psb(stepper, address);
    int pending = 0;
    for (uint64_t done = 0; done < steps;) {
        address -= restarts ? 2 : 0;
        int stop = resume(stepper->pid, PTRACE_SINGLESTEP, pending);
        uint64_t next = next_address(stepper->pid, &restarts);
        /* The step that delivers a signal ends at its handler, and has run nothing. */
        if (stop != SIGTRAP || pending) {
            interrupt(stepper, address);
        } else if (trace_instruction(stepper, address, next)) {
            fprintf(ran, "%" PRIx64 "\n", address);
            if (++done % PSB_PERIOD == 0)
                write_psb(stepper, next);
            if (done % SIGNAL_PERIOD == 0)
                tgkill(stepper->pid, stepper->pid, SIGURG);
        }
        /* Go preempts by the clock, which on a slow machine would leave time for nothing else. */
        bool is_too_soon = stop == SIGURG && done < last_signal + SIGNAL_PERIOD / 2;
        pending = stop == SIGTRAP || is_too_soon ? 0 : stop;
        signals += pending != 0;
        last_signal = pending == SIGURG ? done : last_signal;
        address = next;
    }
    interrupt(stepper, address);
    return signals;
}

static void save(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "w");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        BUG("cannot write %s", path);
}

/* Returns its address. */
static uint64_t save_vdso(const struct stepper *stepper)
{
    char line[4096];
    snprintf(line, sizeof line, "/proc/%d/maps", stepper->pid);
    FILE *maps = fopen(line, "r");
    while (maps && fgets(line, sizeof line, maps) && !strstr(line, "[vdso]"))
        continue;
    if (!maps || !strstr(line, "[vdso]"))
        BUG("the program has no vDSO");
    fclose(maps);
    char *rest;
    uint64_t start = strtoull(line, &rest, 16), size = strtoull(rest + 1, NULL, 16) - start;
    struct buffer code = {0};
    if (pread(stepper->memory, buffer_room(&code, size), size, (off_t)start) != (ssize_t)size)
        BUG("cannot read the vDSO");
    save("vdso.so", code.bytes, size);
    buffer_free(&code);
    return start;
}

static pid_t start(char **command)
{
    /* A step is much quicker when it wakes no other CPU. */
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET((size_t)sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    pid_t pid = fork();
    if (pid == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            execv(command[0], command);
        _exit(127);
    }
    if (waitpid(pid, NULL, 0) != pid ||
        ptrace(PTRACE_SETOPTIONS, pid, NULL, (void *)PTRACE_O_EXITKILL) != 0)
        BUG("cannot trace %s", command[0]);
    for (int signal = 0; signal != SIGUSR1;)
        signal = resume(pid, PTRACE_CONT, signal);
    return pid;
}

static pid_t attach(pid_t pid)
{
    int status;
    if (ptrace(PTRACE_ATTACH, pid, NULL, NULL) != 0 || waitpid(pid, &status, 0) != pid)
        BUG("cannot trace process %d", pid);
    for (int signal = WSTOPSIG(status); signal != SIGSTOP;)
        signal = resume(pid, PTRACE_CONT, signal);
    return pid;
}

int main(int count, char **arguments)
{
    FILE *ran = count < 3 ? NULL : fopen("ran.txt", "w");
    if (!ran)
        return 2;
    bool attaches = count == 4 && strcmp(arguments[2], "-p") == 0;
    struct stepper stepper = {.pid = attaches ? attach((pid_t)strtol(arguments[3], NULL, 10))
                                              : start(arguments + 2)};
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", stepper.pid);
    stepper.memory = open(path, O_RDONLY);
    uint64_t vdso = save_vdso(&stepper);
    unsigned signals = step(&stepper, strtoull(arguments[1], NULL, 10), ran);
    if (attaches) {
        ptrace(PTRACE_DETACH, stepper.pid, NULL, NULL);
    } else {
        kill(stepper.pid, SIGKILL);
        waitpid(stepper.pid, NULL, 0);
    }

    struct pt_case encoded = {0};
    pt_case_encode(&encoded, buffer_string(&stepper.script));
    save("trace.pt", encoded.trace.bytes, encoded.trace.size);
    buffer_free(&encoded.trace);
    buffer_free(&stepper.script);
    printf("0x%" PRIx64 " %u\n", vdso, signals);
    return fclose(ran) != 0;
}

#else

int main(void)
{
    fputs("step-pt needs libipt, and an x86-64 machine\n", stderr);
    return 77;
}

#endif
