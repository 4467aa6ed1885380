#include "capture/mark/guardian.h"

#include "base/memory.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct report {
    bool is_done;
    struct error error;
};

/* The recorder's events, and its claim on the output's name, must end with the recorder. */
static void close_all_but(const int *kept, size_t count)
{
    int highest = 0;
    for (size_t i = 0; i < count; i++)
        highest = GREATER(highest, kept[i]);
    closefrom(highest + 1);
    for (int descriptor = 0; descriptor < highest; descriptor++) {
        bool is_kept = false;
        for (size_t i = 0; i < count; i++)
            is_kept |= kept[i] == descriptor;
        if (!is_kept)
            close(descriptor);
    }
}

static bool restore(const struct live_code *code, const struct code_lock *lock, struct error *error)
{
    if (!code_lock_take_turn(lock))
        return error_set(error, "another recorder is still changing its code");
    bool is_done = !code_lock_is_alone(lock) || live_code_restore(code, error);
    code_lock_leave(lock);
    return is_done;
}

static _Noreturn void guard(struct live_code *code, const struct code_lock *lock, int channel)
{
    /* What ends the recorder, or its whole process group, leaves us to clean up. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    const int kept[] = {channel, code->memory, lock->users, lock->turn};
    close_all_but(kept, COUNT_OF(kept));

    struct report report = {0};
    report.is_done = live_code_mark(code, false, &report.error);
    code_lock_end_turn(lock);
    send(channel, &report, sizeof report, MSG_NOSIGNAL);
    if (report.is_done) {
        char nothing;
        while (recv(channel, &nothing, 1, 0) < 0 && errno == EINTR)
            continue;
        report.is_done = restore(code, lock, &report.error);
        send(channel, &report, sizeof report, MSG_NOSIGNAL);
    }
    _exit(0);
}

static bool hear(const struct guardian *guardian, struct error *error)
{
    struct report report;
    ssize_t size;
    while ((size = recv(guardian->channel, &report, sizeof report, 0)) < 0 && errno == EINTR)
        continue;
    if (size != sizeof report)
        return error_set(error, "process %d, which marks and restores it, was killed",
                         guardian->pid);
    *error = report.error;
    return report.is_done;
}

static void reap(struct guardian *guardian)
{
    close(guardian->channel);
    waitpid(guardian->pid, NULL, 0);
    *guardian = (struct guardian){0};
}

bool guardian_start(struct guardian *guardian, struct live_code *code, const struct code_lock *lock,
                    struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_set(error, "socketpair: %s", strerror(errno));
    pid_t pid = fork();
    if (pid == 0)
        guard(code, lock, ends[1]);
    if (pid < 0)
        error_format(error, "fork: %s", strerror(errno));
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    *guardian = (struct guardian){pid, ends[0]};
    if (hear(guardian, error))
        return true;
    reap(guardian);
    return false;
}

bool guardian_finish(struct guardian *guardian, struct error *error)
{
    if (!guardian->pid)
        return true;
    shutdown(guardian->channel, SHUT_WR);
    bool is_done = hear(guardian, error);
    reap(guardian);
    return is_done;
}
