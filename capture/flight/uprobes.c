#include "capture/flight/uprobes.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "capture/source/tracefs.h"
#include "capture/system/system_file.h"
#include "capture/target/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define GROUP "backtrail"

/* Frees `command`. */
static bool tell_kernel(const char *folder, char *command)
{
    char *path = xasprintf("%s/uprobe_events", folder);
    int descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    bool is_done = descriptor >= 0 && file_write_all(descriptor, command, strlen(command));
    int failure = errno;
    if (descriptor >= 0)
        close(descriptor);
    free(path);
    free(command);
    errno = failure;
    return is_done;
}

static void undefine(const char *folder, const char *name)
{
    tell_kernel(folder, xasprintf("-:" GROUP "/%s\n", name));
}

/* A name has the recorder's PID namespace and PID. A killed recorder leaves its definition, which
 * traps nothing; the next one removes it. */
static char *choose_name(const char *folder)
{
    struct stat namespace = {0};
    stat("/proc/self/ns/pid", &namespace);
    char *prefix = xasprintf("trigger_%ju_", (uintmax_t) namespace.st_ino);
    struct name_list defined = system_folder_list("%s/events/" GROUP, folder);
    VECTOR_EACH (name, &defined.names) {
        uint64_t pid;
        if (text_starts_with(*name, prefix) && text_parse_number(*name + strlen(prefix), &pid) &&
            (pid == (uint64_t)getpid() || !procfs_is_alive((int32_t)pid)))
            undefine(folder, *name);
    }
    name_list_free(&defined);
    char *name = xasprintf("%s%d", prefix, getpid());
    free(prefix);
    return name;
}

bool uprobes_add(struct uprobes *uprobes, const struct code_place *place)
{
    const char *folder = tracefs_mount();
    if (!folder) {
        errno = EACCES;
        return false;
    }
    if (!uprobes->name)
        uprobes->name = choose_name(folder);
    if (!tell_kernel(folder, xasprintf("p:" GROUP "/%s /proc/self/fd/%d:0x%" PRIx64 "\n",
                                       uprobes->name, place->code->descriptor, place->offset)))
        return false;
    uprobes->tracepoint =
        (uint64_t)system_file_number(10, 0, "%s/events/" GROUP "/%s/id", folder, uprobes->name);
    return true;
}

void uprobes_free(struct uprobes *uprobes)
{
    if (uprobes->name && tracefs_folder())
        undefine(tracefs_folder(), uprobes->name);
    free(uprobes->name);
    *uprobes = (struct uprobes){0};
}
