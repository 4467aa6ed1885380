#include "capture/source/tracefs.h"

#include "base/memory.h"
#include "capture/system/system_file.h"

#include <errno.h>
#include <sys/mount.h>
#include <unistd.h>

static const char *const scheduler_events[] = {"sched_switch", WAKEUP_TRACEPOINT,
                                               "sched_wakeup_new", NULL};
static const char *const syscall_events[] = {"sys_enter", "sys_exit", NULL};

const char *tracefs_folder(void)
{
    if (access(TRACEFS "/events/header_page", R_OK) == 0)
        return TRACEFS;
    if (access("/sys/kernel/debug/tracing/events/header_page", R_OK) == 0)
        return "/sys/kernel/debug/tracing";
    return NULL;
}

void tracefs_explain_absence(struct error *error)
{
    error_format(error, "--sched and --syscalls need tracefs, which cannot be read at " TRACEFS);
    error_add_hint(error, "run as root, or mount it for your group: sudo mount -t tracefs -o "
                          "gid=$(id -g),mode=750 nodev " TRACEFS);
}

const char *tracefs_mount(void)
{
    if (!tracefs_folder() && access(TRACEFS "/events", F_OK) != 0 && errno == ENOENT)
        mount("tracefs", TRACEFS, "tracefs", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
    return tracefs_folder();
}

/* Appends a file of events/, after its size. */
static bool append_sized(struct buffer *out, const char *folder, const char *name,
                         struct error *error)
{
    char *path = xasprintf("%s/events/%s", folder, name);
    size_t start = out->size;
    buffer_u64(out, 0);
    bool was_read = system_file_append(out, path);
    if (!was_read) {
        error_format(error, "cannot read %s: %s", path, strerror(errno));
        error_add_hint(error,
                       "this kernel may lack the tracepoint; leave out --sched or --syscalls");
    }
    uint64_t size = out->size - start - sizeof size;
    memcpy(out->bytes + start, &size, sizeof size);
    free(path);
    return was_read;
}

static void append_name(struct buffer *out, const char *name)
{
    buffer_append(out, name, strlen(name) + 1);
}

static bool add_system(struct tracefs_events *tracepoints, const char *folder, const char *system,
                       const char *const *names, struct error *error)
{
    uint32_t count = 0;
    while (names[count])
        count++;
    append_name(&tracepoints->formats, system);
    buffer_u32(&tracepoints->formats, count);
    bool found = true;
    for (; found && *names; names++) {
        char *format = xasprintf("%s/%s/format", system, *names);
        found = append_sized(&tracepoints->formats, folder, format, error);
        free(format);
        int64_t id = system_file_number(10, 0, "%s/events/%s/%s/id", folder, system, *names);
        vector_push(&tracepoints->list, (struct tracefs_event){system, *names, (uint64_t)id});
    }
    return found;
}

static size_t woken_offset(const char *folder)
{
    static const char field[] = " pid;\toffset:";
    char *format = system_file_text("%s/events/sched/" WAKEUP_TRACEPOINT "/format", folder);
    const char *found = format ? strstr(format, field) : NULL;
    size_t offset = found ? strtoul(found + strlen(field), NULL, 10) : 0;
    free(format);
    return offset;
}

static bool begin_formats(struct buffer *out, const char *folder, struct error *error)
{
    append_name(out, "\x17\x08\x44tracing0.6");
    buffer_u8(out, 0); /* little-endian */
    buffer_u8(out, sizeof(long));
    buffer_u32(out, (uint32_t)sysconf(_SC_PAGESIZE));
    append_name(out, "header_page");
    if (!append_sized(out, folder, "header_page", error))
        return false;
    append_name(out, "header_event");
    return append_sized(out, folder, "header_event", error);
}

bool tracefs_events_find(struct tracefs_events *tracepoints, const struct record_options *options,
                         struct error *error)
{
    if (!options->sched && !options->syscalls)
        return true;
    struct buffer *out = &tracepoints->formats;
    const char *folder = tracefs_mount();
    if (!folder)
        tracefs_explain_absence(error);
    if (!folder || !begin_formats(out, folder, error))
        return false;
    buffer_u32(out, 0); /* ftrace's own events */
    buffer_u32(out, (uint32_t)options->sched + options->syscalls);
    if (options->sched && !add_system(tracepoints, folder, "sched", scheduler_events, error))
        return false;
    tracepoints->woken_offset = options->sched ? woken_offset(folder) : 0;
    if (options->syscalls &&
        !add_system(tracepoints, folder, "raw_syscalls", syscall_events, error))
        return false;
    buffer_u32(out, 0); /* kernel symbols */
    buffer_u32(out, 0); /* printk formats */
    buffer_u64(out, 0); /* saved command names */
    return true;
}

void tracefs_events_free(struct tracefs_events *tracepoints)
{
    vector_free(&tracepoints->list);
    buffer_free(&tracepoints->formats);
}
