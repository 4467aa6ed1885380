#include "image/jit/jit_file.h"

#include "base/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* .NET maps one memfd twice, to write its code and to run it. */
bool jit_is_anonymous(const char *path)
{
    static const char *const prefixes[] = {
        "//anon", "/anon_hugepage", "/dev/zero", "/SYSV",
        "[heap]", "[stack",         "[anon",     "/memfd:doublemapper"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (text_starts_with(path, prefixes[i]))
            return true;
    return false;
}

bool jit_may_have_map(const char *path)
{
    return jit_is_anonymous(path) || text_starts_with(path, "/memfd:");
}

bool jit_is_dump(const char *path)
{
    const char *name = file_base_name(path);
    if (!text_starts_with(name, "jit-"))
        return false;
    name += strlen("jit-");
    size_t digits = strspn(name, "0123456789");
    return digits && strcmp(name + digits, ".dump") == 0;
}

struct short_text jit_map_path(int32_t pid)
{
    struct short_text path;
    snprintf(path.text, sizeof path.text, "/tmp/perf-%d.map", pid);
    return path;
}

int32_t jit_inner_pid(int32_t pid)
{
    char line[512];
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "re");
    if (!status)
        return pid;
    while (fgets(line, sizeof line, status))
        if (text_starts_with(line, "NSpid:\t"))
            pid = (int32_t)strtol(strrchr(line, '\t'), NULL, 10);
    fclose(status);
    return pid;
}

int jit_file_open(int folder, const char *path, struct error *error)
{
    *error = (struct error){0};
    struct stat status;
    if (fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        error_format(error, "it is a link, or not a regular file");
        error_add_hint(error, "put a copy of the file itself in its place");
        return -1;
    }
    int descriptor = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0)
        error_format(error, "%s", strerror(errno));
    return descriptor;
}

bool jit_file_is_trusted(int descriptor, uid_t also_trusted, struct error *error)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return error_set(error, "%s", strerror(errno));
    if (!status.st_uid || status.st_uid == geteuid() || status.st_uid == also_trusted)
        return true;
    error_format(error, "it belongs to another user (%u)", status.st_uid);
    return error_hint(error, "if you trust it, put a copy of your own beside the recording");
}

bool jit_file_read(int descriptor, size_t room, struct buffer *into, struct error *error)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return error_set(error, "%s", strerror(errno));
    size_t size = (size_t)status.st_size, done = 0;
    if (size > room) {
        error_format(error, "a recording's perf maps and jitdumps are limited to %s in all",
                     text_size(JIT_MAX_BYTES).text);
        return error_hint(error, "record a shorter run, or fewer processes");
    }
    uint8_t *bytes = buffer_room(into, size + 1);
    ssize_t got = 0;
    while (done < size && (got = pread(descriptor, bytes + done, size - done, (off_t)done)) > 0)
        done += (size_t)got;
    if (got < 0)
        return error_set(error, "%s", strerror(errno));
    into->size += done;
    return true;
}
