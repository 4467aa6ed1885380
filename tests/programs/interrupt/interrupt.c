/* A library to preload. It presses Ctrl-C just after the first write to a file whose path matches
 * the shell pattern in INTERRUPT_AT. */
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((constructor)) static void spare_children(void)
{
    unsetenv("LD_PRELOAD");
    signal(SIGINT, SIG_DFL);
}

static ssize_t wrote(int descriptor, long result)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const char *pattern = getenv("INTERRUPT_AT");
    if (result > 0 && pattern && readlink(link, path, sizeof path - 1) > 0 &&
        fnmatch(pattern, path, 0) == 0)
        raise(SIGINT);
    return result;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names
ssize_t write(int descriptor, const void *bytes, size_t size)
{
    return wrote(descriptor, syscall(SYS_write, descriptor, bytes, size));
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    return wrote(descriptor, syscall(SYS_pwrite64, descriptor, bytes, size, offset));
}

ssize_t sendfile(int to, int from, off_t *offset, size_t size)
{
    return wrote(to, syscall(SYS_sendfile, to, from, offset, size));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
