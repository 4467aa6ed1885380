#include "capture/mark/code_lock.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    MAX_WAIT = 30000 /* milliseconds */
};

static int open_file(int32_t pid, const char *name)
{
    char *path = xasprintf("/proc/%d/%s", pid, name);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    return descriptor;
}

void code_lock_open(struct code_lock *lock, int32_t pid)
{
    *lock = (struct code_lock){open_file(pid, "auxv"), open_file(pid, "maps")};
}

void code_lock_close(struct code_lock *lock)
{
    if (lock->users >= 0)
        close(lock->users);
    if (lock->turn >= 0)
        close(lock->turn);
    *lock = (struct code_lock){-1, -1};
}

static bool is_taken(int descriptor)
{
    return flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool code_lock_take_turn(const struct code_lock *lock)
{
    for (int waited = 0; is_taken(lock->turn); waited++) {
        if (waited == MAX_WAIT)
            return false;
        usleep(1000);
    }
    return true;
}

bool code_lock_is_alone(const struct code_lock *lock)
{
    bool is_alone = !is_taken(lock->users);
    flock(lock->users, LOCK_SH | LOCK_NB);
    return is_alone;
}

void code_lock_end_turn(const struct code_lock *lock)
{
    flock(lock->turn, LOCK_UN);
}

void code_lock_leave(const struct code_lock *lock)
{
    flock(lock->users, LOCK_UN);
    code_lock_end_turn(lock);
}
