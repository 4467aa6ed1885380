#include "base/files/inputs.h"

#include "base/map.h"
#include "base/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

struct mapped_input {
    uintptr_t start;
    struct stat status; /* as it was mapped */
    int descriptor;
    char name[];
};

/* Global because every stage maps files of its own: code, debug files, the parts of a snapshot.
 * No mapped byte is read under the lock, so a fault's handler can take it. */
static struct {
    pthread_mutex_t lock;
    bool is_tracked;
    struct map mappings; /* by address */
    struct map files;    /* by device and inode */
    bool is_private;     /* some input is its owner's alone, or two are for different groups */
    bool has_group;      /* some input is for its owner and `group` alone */
    gid_t group;
    struct mapped_input *changed; /* the first that was found to have changed as it was unmapped */
} inputs = {.lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP};

void inputs_track(void)
{
    inputs.is_tracked = true;
}

bool inputs_include(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    pthread_mutex_lock(&inputs.lock);
    bool is_input = map_get(&inputs.files, status.st_dev, status.st_ino);
    pthread_mutex_unlock(&inputs.lock);
    return is_input;
}

mode_t inputs_limit_mode(mode_t mode, gid_t group)
{
    pthread_mutex_lock(&inputs.lock);
    if (inputs.is_private || (inputs.has_group && inputs.group != group))
        mode &= S_IRWXU;
    else if (inputs.has_group)
        mode &= S_IRWXU | S_IRWXG;
    pthread_mutex_unlock(&inputs.lock);
    return mode;
}

/* A file that was renamed over, or deleted, keeps the bytes that are mapped. */
static bool has_changed(const struct mapped_input *input)
{
    const struct stat *then = &input->status;
    struct stat now;
    return inputs.is_tracked && then->st_nlink &&
           (input->descriptor < 0 ? stat(input->name, &now) : fstat(input->descriptor, &now)) ==
               0 &&
           now.st_dev == then->st_dev && now.st_ino == then->st_ino &&
           (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

static const struct mapped_input *mapping_in(size_t slot)
{
    return (const struct mapped_input *)(uintptr_t)inputs.mappings.entries[slot].value;
}

static void explain_change(const struct mapped_input *input, const char *what, struct error *error)
{
    error_format(error, "%s %s while it was being read", input->name, what);
    error_add_hint(error, "wait until nothing writes to it and try again, or work on a copy");
}

bool inputs_are_unchanged(struct error *error)
{
    /* This thread holds the lock itself if it ran out of memory in this file. */
    if (pthread_mutex_lock(&inputs.lock) != 0)
        return true;
    const struct mapped_input *changed = inputs.changed;
    for (size_t i = 0; !changed && i < inputs.mappings.capacity; i++)
        if (mapping_in(i) && has_changed(mapping_in(i)))
            changed = mapping_in(i);
    if (changed)
        explain_change(changed, "was cut short or overwritten", error);
    pthread_mutex_unlock(&inputs.lock);
    return !changed;
}

bool inputs_explain_fault(const void *address, struct error *error)
{
    pthread_mutex_lock(&inputs.lock);
    const struct mapped_input *found = NULL;
    for (size_t i = 0; !found && i < inputs.mappings.capacity; i++)
        if (mapping_in(i) &&
            (uintptr_t)address - mapping_in(i)->start < (uintptr_t)mapping_in(i)->status.st_size)
            found = mapping_in(i);
    if (found)
        explain_change(found, "was cut short, or its disk failed,", error);
    pthread_mutex_unlock(&inputs.lock);
    return found != NULL;
}

static void add_file(const struct stat *status)
{
    map_set(&inputs.files, status->st_dev, status->st_ino, true);
    if (status->st_mode & S_IROTH)
        return;
    inputs.is_private |=
        !(status->st_mode & S_IRGRP) || (inputs.has_group && inputs.group != status->st_gid);
    inputs.has_group = true;
    inputs.group = status->st_gid;
}

void inputs_add_mapping(const void *bytes, const struct stat *status, const char *name,
                        int descriptor)
{
    /* Scratch files have no links. */
    bool is_input = inputs.is_tracked && status->st_nlink;
    pthread_mutex_lock(&inputs.lock);
    if (is_input)
        add_file(status);
    if (bytes) {
        size_t size = strlen(name) + 1;
        struct mapped_input *input = xmalloc(sizeof *input + size);
        input->start = (uintptr_t)bytes;
        input->status = *status;
        input->descriptor =
            is_input && descriptor >= 0 ? fcntl(descriptor, F_DUPFD_CLOEXEC, 3) : -1;
        memcpy(input->name, name, size);
        map_set_pointer(&inputs.mappings, input->start, 0, input);
    }
    pthread_mutex_unlock(&inputs.lock);
}

void inputs_remove_mapping(const void *bytes)
{
    pthread_mutex_lock(&inputs.lock);
    struct mapped_input *input = map_get_pointer(&inputs.mappings, (uintptr_t)bytes, 0);
    map_set(&inputs.mappings, (uintptr_t)bytes, 0, 0);
    if (input && !inputs.changed && has_changed(input))
        inputs.changed = input;
    if (input && input->descriptor >= 0)
        close(input->descriptor);
    if (input != inputs.changed)
        free(input);
    pthread_mutex_unlock(&inputs.lock);
}

void inputs_add_stream(void)
{
    pthread_mutex_lock(&inputs.lock);
    inputs.is_private = true;
    pthread_mutex_unlock(&inputs.lock);
}
