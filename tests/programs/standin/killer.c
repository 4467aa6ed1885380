/* In a recorder that preloads it, counts the calls of ptrace and pwrite that its child makes. Just
 * after the one that KILL_AT_STEP names, it kills them both. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static pid_t recorder;

__attribute__((constructor)) static void note_recorder(void)
{
    recorder = getpid();
}

static long count_step(long result)
{
    static long steps;
    const char *last = getenv("KILL_AT_STEP");
    if (getpid() != recorder && last && ++steps == strtol(last, NULL, 10)) {
        kill(recorder, SIGKILL);
        raise(SIGKILL);
    }
    return result;
}

long ptrace(int request, pid_t pid, void *address, void *data);
long ptrace(int request, pid_t pid, void *address, void *data)
{
    __typeof__(&ptrace) real = dlsym(RTLD_NEXT, "ptrace");
    return count_step(real(request, pid, address, data));
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved names
ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    __typeof__(&pwrite) real = dlsym(RTLD_NEXT, "pwrite");
    return count_step(real(descriptor, bytes, size, offset));
}
