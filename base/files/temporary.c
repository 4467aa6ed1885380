#include "base/files/temporary.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

struct temporary {
    struct temporary *next;
    char path[];
};

/* Global because a signal handler must find them. */
static struct temporary *temporaries;
static bool is_closed;
static atomic_flag is_locked = ATOMIC_FLAG_INIT;

/* Signals wait meanwhile, so that a handler never waits for its own thread. Nothing may allocate
 * under the lock, since a handler on another thread may have interrupted malloc. */
static sigset_t lock(void)
{
    sigset_t all, earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &earlier);
    while (atomic_flag_test_and_set(&is_locked))
        continue;
    return earlier;
}

static void unlock(const sigset_t *earlier)
{
    atomic_flag_clear(&is_locked);
    pthread_sigmask(SIG_SETMASK, earlier, NULL);
}

static int create(char *path, bool is_folder)
{
    size_t size = strlen(path) + 1;
    struct temporary *temporary = xmalloc(sizeof *temporary + size);
    sigset_t earlier = lock();
    int result = -1;
    if (is_closed)
        errno = EINTR;
    else if (!is_folder)
        result = mkostemp(path, O_CLOEXEC);
    else if (mkdtemp(path))
        result = 0;
    if (result >= 0) {
        memcpy(temporary->path, path, size);
        temporary->next = temporaries;
        temporaries = temporary;
    }
    unlock(&earlier);
    if (result < 0)
        free(temporary);
    return result;
}

int temporary_file(char *path)
{
    return create(path, false);
}

bool temporary_folder(char *path)
{
    return create(path, true) == 0;
}

/* Lengthens the path of a folder to that of something in it. Returns false if it has nothing. */
static bool descend(char path[PATH_MAX])
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return false;
    struct dirent64 entries[3]; /* room for . and .., and one more */
    ssize_t size = getdents64(folder, entries, sizeof entries);
    close(folder);
    for (ssize_t at = 0; at < size;) {
        const struct dirent64 *entry = (const void *)((const char *)entries + at);
        at += entry->d_reclen;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        size_t length = strlen(path), name_size = strlen(entry->d_name) + 1;
        if (length + 1 + name_size > PATH_MAX)
            return false;
        path[length] = '/';
        memcpy(path + length + 1, entry->d_name, name_size);
        return true;
    }
    return false;
}

/* nftw would allocate, which a signal handler may not. */
static void erase(const char *top)
{
    char path[PATH_MAX] = "";
    memcpy(path, top, strnlen(top, sizeof path - 1));
    for (;;) {
        bool is_gone = unlink(path) == 0 || rmdir(path) == 0;
        if (is_gone ? strcmp(path, top) == 0 : !descend(path))
            return;
        if (is_gone)
            *strrchr(path, '/') = '\0';
    }
}

void temporary_remove(const char *path)
{
    erase(path);
    temporary_keep(path);
}

void temporary_keep(const char *path)
{
    sigset_t earlier = lock();
    struct temporary **link = &temporaries;
    while (*link && strcmp((*link)->path, path) != 0)
        link = &(*link)->next;
    struct temporary *kept = *link;
    if (kept)
        *link = kept->next;
    unlock(&earlier);
    free(kept);
}

void temporary_remove_all(void)
{
    sigset_t earlier = lock();
    for (const struct temporary *each = temporaries; each; each = each->next)
        erase(each->path);
    is_closed = true;
    unlock(&earlier);
}
