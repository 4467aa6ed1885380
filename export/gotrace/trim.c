#include "export/gotrace/trim.h"

#include "base/memory.h"

#include <fnmatch.h>

static bool is_trimmed(const char *function)
{
    static const char *const patterns[] = {
        "runtime.gopark*",
        "runtime.goready",
        "runtime.ready*",
        "runtime.newproc",
        "runtime.chansend",
        "runtime.chanrecv",
        "runtime.send",
        "runtime.recv",
        "runtime.closechan",
        "runtime.semacquire1",
        "runtime.semrelease*",
        "runtime.netpollblock",
        "runtime.netpollgoready",
        "sync.runtime_*",
        "sync.(?Mutex).*lockSlow",
        "internal/sync.*",
        "internal/poll.runtime_*",
        "internal/poll.(?pollDesc).wait*",
        "syscall.Syscall*",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], function, 0) == 0)
            return true;
    return false;
}

size_t go_trace_frames_to_trim(const struct source_frame *frames, size_t count)
{
    size_t trimmed = 0;
    while (trimmed + 1 < count && is_trimmed(frames[trimmed].function))
        trimmed++;
    return trimmed;
}
