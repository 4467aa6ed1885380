#include "base/files/output.h"

#include "base/files/file.h"
#include "base/files/inputs.h"
#include "base/files/temporary.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct output {
    char *path;
    char *temporary; /* NULL when writing in place */
    int descriptor;
    mode_t most; /* that this kind of file may allow */
    mode_t mode; /* for a new file: the same, less the umask */
    int failure; /* errno of the first failed write */
};

bool output_explain_failure(const char *path, int failure, struct error *error)
{
    error_format(error, "cannot write %s: %s", path, strerror(failure));
    if (failure == ENOSPC || failure == EDQUOT || failure == EFBIG)
        error_add_hint(error, "free some space, or write to another disk");
    else if (failure != EPIPE)
        error_add_hint(error, "name a file in a folder that exists and that you may write to");
    return false;
}

static int open_temporary(struct output *output, mode_t mode)
{
    /* Renaming over a symbolic link would replace the link and not its target. */
    char *target = realpath(output->path, NULL);
    if (target) {
        free(output->path);
        output->path = target;
    }
    int folder_length = (int)(file_base_name(output->path) - output->path);
    output->temporary = xasprintf("%.*s.backtrail-XXXXXX", folder_length, output->path);
    output->most = output->mode = mode;
    /* Reading the mask changes it for a moment, which the library must not do to its program. */
    if (mode & (S_IRWXG | S_IRWXO)) {
        mode_t mask = umask(0);
        umask(mask);
        output->mode &= ~mask;
    }
    return temporary_file(output->temporary);
}

/* Until now the file was its owner's alone, since more inputs could be found. */
static void set_mode(const struct output *output)
{
    struct stat own, earlier;
    if (fstat(output->descriptor, &own) != 0)
        return;
    mode_t mode = inputs_limit_mode(output->mode, own.st_gid);
    if (stat(output->path, &earlier) == 0) {
        mode = (earlier.st_mode & (output->most | S_IXUSR | S_IXGRP | S_IXOTH)) |
               (output->mode & S_IXUSR);
        /* Only root can keep the owner, and only a member the group. */
        if (fchown(output->descriptor, earlier.st_uid, earlier.st_gid) != 0 &&
            fchown(output->descriptor, (uid_t)-1, earlier.st_gid) != 0)
            mode &= ~(mode_t)S_IRWXG;
    }
    fchmod(output->descriptor, mode);
}

static void release(struct output *output)
{
    free(output->temporary);
    free(output->path);
    free(output);
}

struct output *output_open(const char *path, mode_t mode, struct error *error)
{
    struct output *output = xcalloc(1, sizeof *output);
    bool is_standard = strcmp(path, "-") == 0;
    output->path = xstrdup(is_standard ? "standard output" : path);

    struct stat status;
    if (is_standard)
        output->descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    else if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        output->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    else
        output->descriptor = open_temporary(output, mode);

    if (output->descriptor < 0) {
        output_explain_failure(path, errno, error);
        release(output);
        return NULL;
    }
    return output;
}

struct output *output_of_descriptor(int descriptor, const char *name)
{
    struct output *output = xcalloc(1, sizeof *output);
    output->path = xstrdup(name);
    output->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    return output;
}

void output_write(struct output *output, const void *bytes, size_t size)
{
    if (!output->failure && !file_write_all(output->descriptor, bytes, size))
        output->failure = errno;
}

void output_drain(struct output *output, struct buffer *buffer)
{
    output_write(output, buffer->bytes, buffer->size);
    buffer->size = 0;
}

bool output_has_failed(const struct output *output)
{
    return output->failure != 0;
}

bool output_commit(struct output *output, struct error *error)
{
    if (!inputs_are_unchanged(error)) {
        output_discard(output);
        return false;
    }
    int failure = output->failure;
    if (output->temporary)
        set_mode(output);
    if (close(output->descriptor) != 0 && !failure)
        failure = errno;
    if (!failure && output->temporary && rename(output->temporary, output->path) != 0)
        failure = errno;
    if (output->temporary)
        (failure ? temporary_remove : temporary_keep)(output->temporary);
    if (failure)
        output_explain_failure(output->path, failure, error);
    release(output);
    return !failure;
}

void output_discard(struct output *output)
{
    if (!output)
        return;
    close(output->descriptor);
    if (output->temporary)
        temporary_remove(output->temporary);
    release(output);
}
