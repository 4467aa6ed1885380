#include "capture/mark/tracee.h"

#include "base/buffer.h"
#include "base/map.h"
#include "base/memory.h"
#include "capture/system/clock.h"
#include "capture/target/procfs.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE UINT64_C(10000000000) /* nanoseconds */
#define MAP_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE)

enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
    MAX_ERRNO = 4095,
};

static bool fail_with(int failure)
{
    errno = failure;
    return false;
}

static uint64_t deadline_from_now(void)
{
    return clock_nanoseconds(CLOCK_MONOTONIC) + PATIENCE;
}

/* `stop` is a signal, SYSCALL_STOP, or has a ptrace event above its low byte. WNOWAIT leaves a
 * signal with the kernel, which then delivers it even if we die. */
static bool await_stop(int32_t tid, uint64_t deadline, int *stop)
{
    for (useconds_t pause = 10; clock_nanoseconds(CLOCK_MONOTONIC) < deadline;) {
        siginfo_t news = {0};
        if (waitid(P_PID, (id_t)tid, &news, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
            return fail_with(ESRCH);
        *stop = news.si_status;
        if (news.si_pid)
            return news.si_code == CLD_TRAPPED || fail_with(ESRCH);
        /* The end of a first thread is not reported while others live. */
        if (!procfs_is_running(tid))
            return fail_with(ESRCH);
        usleep(pause);
        pause = LESSER(2 * pause, 1000);
    }
    return fail_with(ETIMEDOUT);
}

static int signal_of(int stop)
{
    return stop < SYSCALL_STOP ? stop : 0;
}

static bool interrupt(int32_t tid)
{
    if (ptrace(PTRACE_SEIZE, tid, NULL, (long)PTRACE_O_TRACESYSGOOD) == 0)
        return ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
    int failure = errno;
    return fail_with(procfs_is_running(tid) ? failure : ESRCH);
}

/* Any other stop cancels an interrupt, so it is asked for again. */
static bool pass_signals_until_interrupted(int32_t tid, int stop)
{
    for (uint64_t deadline = deadline_from_now(); stop >> 8 != PTRACE_EVENT_STOP;)
        if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) != 0 ||
            ptrace(PTRACE_CONT, tid, NULL, (long)signal_of(stop)) != 0 ||
            !await_stop(tid, deadline, &stop))
            return false;
    return true;
}

bool tracee_seize(int32_t tid)
{
    int stop;
    return interrupt(tid) && await_stop(tid, deadline_from_now(), &stop) &&
           pass_signals_until_interrupted(tid, stop);
}

bool tracee_stop_again(int32_t tid)
{
    return ptrace(PTRACE_SETOPTIONS, tid, NULL,
                  (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL)) == 0 &&
           pass_signals_until_interrupted(tid, 0);
}

void tracee_release(int32_t tid)
{
    int failure = errno;
    ptrace(PTRACE_DETACH, tid, NULL, NULL);
    errno = failure;
}

/* Returns errno, or 0. */
static int stop_new_threads(struct tracees *tracees, int32_t pid, struct map *seen)
{
    struct int_list threads = {0};
    procfs_threads(pid, &threads);
    size_t first = tracees->list.count;
    int failure = 0;
    VECTOR_EACH (tid, &threads.ids) {
        if (failure || map_get(seen, (uint32_t)*tid, 0))
            continue;
        map_set(seen, (uint32_t)*tid, 0, true);
        if (interrupt(*tid))
            vector_push(&tracees->list, (struct tracee){.tid = *tid});
        else if (errno != ESRCH)
            failure = errno;
    }
    vector_free(&threads.ids);
    uint64_t deadline = deadline_from_now();
    for (size_t i = first; i < tracees->list.count; i++) {
        int stop;
        if (await_stop(tracees->list.items[i].tid, deadline, &stop))
            tracees->list.items[i].signal = signal_of(stop);
        else if (errno != ESRCH)
            failure = errno;
    }
    return failure;
}

bool tracees_stop(struct tracees *tracees, int32_t pid)
{
    *tracees = (struct tracees){0};
    struct map seen = {0};
    int failure = 0;
    /* A thread can start another until it stops. */
    for (size_t known = SIZE_MAX; !failure && known != seen.count;) {
        known = seen.count;
        failure = stop_new_threads(tracees, pid, &seen);
    }
    map_free(&seen);
    return failure ? fail_with(failure) : tracees->list.count || fail_with(ESRCH);
}

void tracees_release(struct tracees *tracees)
{
    int failure = errno;
    VECTOR_EACH (tracee, &tracees->list)
        if (ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)tracee->signal) != 0)
            waitpid(tracee->tid, NULL, WNOHANG | __WALL);
    vector_free(&tracees->list);
    errno = failure;
}

/* A thread is sent to code that makes the system call, puts back its registers, and jumps to where
 * it was. So it needs no tracer to find its way home, and none of its stack. */
#ifdef __aarch64__

#define PC pc
#define RESULT regs[0]
enum {
    SYSCALL_SIZE = 4
};

/* The kernel has already wound back a system call that was interrupted. */
static void wind_back(struct user_regs_struct *registers)
{
    (void)registers;
}

static bool write_call(struct buffer *code, const struct user_regs_struct *home,
                       struct user_regs_struct *call, const struct tracee_mapping *mapping)
{
    enum {
        LITERALS = 48,
        LOAD_LITERAL = 0x58000000,
        LINK_SCRATCH = 17
    };
    const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 8};
    const uint64_t values[] = {
        mapping->start, mapping->size, PROT_READ | PROT_EXEC, MAP_FLAGS, UINT64_MAX, 0, SYS_mmap};
    buffer_u32(code, 0xd4000001); /* svc */
    for (uint32_t i = 0; i < COUNT_OF(numbers); i++) {
        buffer_u32(code,
                   LOAD_LITERAL | (uint32_t)(LITERALS + 8 * i - code->size) << 3 | numbers[i]);
        call->regs[numbers[i]] = values[i];
    }
    uint64_t distance = home->pc - (mapping->slot + code->size), reach = 128 << 20;
    if (distance + reach < 2 * reach) {
        buffer_u32(code, 0x14000000 | ((uint32_t)(distance >> 2) & 0x03ffffff)); /* b */
    } else if (mapping->is_at_exec) {
        buffer_u32(code, LOAD_LITERAL | (uint32_t)(LITERALS + sizeof values - code->size) << 3 |
                             LINK_SCRATCH);
        buffer_u32(code, 0xd61f0000 | LINK_SCRATCH << 5); /* br */
    } else {
        return fail_with(ERANGE);
    }
    buffer_align(code, LITERALS / 3);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_u64(code, home->regs[numbers[i]]);
    buffer_u64(code, home->pc);
    return true;
}

#else

#define PC rip
#define RESULT rax
enum {
    SYSCALL_SIZE = 2
};

/* Does what the kernel would do next for a system call that was interrupted. */
static void wind_back(struct user_regs_struct *registers)
{
    enum {
        ERESTARTSYS = 512,
        ERESTARTNOHAND = 514,
        ERESTART_RESTARTBLOCK = 516
    };
    uint64_t failure = (int64_t)registers->orig_rax < 0 ? 0 : -registers->rax;
    if (failure == ERESTART_RESTARTBLOCK || (failure >= ERESTARTSYS && failure <= ERESTARTNOHAND)) {
        registers->rax =
            failure == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : registers->orig_rax;
        registers->rip -= SYSCALL_SIZE;
    }
    registers->orig_rax = UINT64_MAX;
}

static bool write_call(struct buffer *code, const struct user_regs_struct *home,
                       struct user_regs_struct *call, const struct tracee_mapping *mapping)
{
    const uint64_t values[] = {
        [0] = home->rax, [1] = home->rcx, [2] = home->rdx,  [6] = home->rsi, [7] = home->rdi,
        [8] = home->r8,  [9] = home->r9,  [10] = home->r10, [11] = home->r11};
    const uint8_t numbers[] = {0, 1, 2, 6, 7, 8, 9, 10, 11};
    buffer_append(code, "\x0f\x05", 2); /* syscall */
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        buffer_u8(code, 0x48 | numbers[i] >> 3); /* mov register, value */
        buffer_u8(code, 0xb8 | (numbers[i] & 7));
        buffer_u64(code, values[numbers[i]]);
    }
    buffer_append(code, "\xff\x25\0\0\0\0", 6); /* jmp [rip] */
    buffer_u64(code, home->rip);
    call->rax = SYS_mmap;
    call->rdi = mapping->start;
    call->rsi = mapping->size;
    call->rdx = PROT_READ | PROT_EXEC;
    call->r10 = MAP_FLAGS;
    call->r8 = UINT64_MAX;
    call->r9 = 0;
    return true;
}

#endif

static bool move_registers(enum __ptrace_request request, int32_t tid,
                           struct user_regs_struct *registers)
{
    return ptrace(request, tid, (long)NT_PRSTATUS, &(struct iovec){registers, sizeof *registers}) ==
           0;
}

/* Signal handlers may run first, and make system calls of their own. */
static bool run_call(int32_t tid, uint64_t slot, uint64_t *result)
{
    uint64_t deadline = deadline_from_now();
    struct user_regs_struct now;
    for (int stop = 0, stops_in_call = 0; stops_in_call < 2;) {
        if (ptrace(PTRACE_SYSCALL, tid, NULL, (long)signal_of(stop)) != 0 ||
            !await_stop(tid, deadline, &stop) || !move_registers(PTRACE_GETREGSET, tid, &now))
            return false;
        stops_in_call += stop == SYSCALL_STOP && now.PC == slot + SYSCALL_SIZE;
    }
    *result = now.RESULT;
    return true;
}

static bool write_slot(const struct tracee_mapping *mapping, const void *bytes, size_t size)
{
    return pwrite(mapping->memory, bytes, size, (off_t)mapping->slot) == (ssize_t)size;
}

bool tracee_map(int32_t tid, const struct tracee_mapping *mapping)
{
    uint8_t before[TRACEE_SLOT_SIZE];
    struct user_regs_struct home;
    if (pread(mapping->memory, before, sizeof before, (off_t)mapping->slot) != sizeof before ||
        !move_registers(PTRACE_GETREGSET, tid, &home))
        return false;
    wind_back(&home);
    struct user_regs_struct call = home;
    call.PC = mapping->slot;
    struct buffer code = {0};
    uint64_t result = 0;
    /* With the thread still here, it is sent home at once, and the slot is free again. */
    bool ran =
        write_call(&code, &home, &call, mapping) && write_slot(mapping, code.bytes, code.size) &&
        move_registers(PTRACE_SETREGSET, tid, &call) && run_call(tid, mapping->slot, &result) &&
        move_registers(PTRACE_SETREGSET, tid, &home) && write_slot(mapping, before, sizeof before);
    buffer_free(&code);
    return ran &&
           (result == mapping->start || fail_with(-result <= MAX_ERRNO ? (int)-result : EEXIST));
}
