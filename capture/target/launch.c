#include "capture/target/launch.h"

#include "base/files/path_search.h"
#include "capture/system/events.h"
#include "capture/target/breakpoint.h"
#include "capture/target/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static bool cannot_run(const char *program, int failure, struct error *error)
{
    return error_set(error, "cannot run %s: %s", program, strerror(failure));
}

static _Noreturn void run_child(const char *program, char *const *command, const sigset_t *mask,
                                int channel)
{
    char go;
    if (read(channel, &go, 1) == 1) {
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(program, command);
        int failure = errno;
        send(channel, &failure, sizeof failure, MSG_NOSIGNAL);
    }
    _exit(127);
}

bool launch_prepare(struct launch *launch, char *const *command, const sigset_t *mask,
                    struct error *error)
{
    launch->program = path_search(command[0]);
    if (!launch->program) {
        error_format(error, "cannot run %s: command not found", command[0]);
        return error_hint(error, "for a program in this folder, write ./%s", command[0]);
    }
    int ends[2];
    if (access(launch->program, X_OK) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return cannot_run(launch->program, errno, error);
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        run_child(launch->program, command, mask, ends[1]);
    }
    int failure = errno;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return cannot_run(launch->program, failure, error);
    }
    launch->pid = pid;
    launch->channel = ends[0];
    launch->is_waiting = true;
    return true;
}

static void tell_to_exec(const struct launch *launch)
{
    send(launch->channel, "", 1, MSG_NOSIGNAL);
}

/* The channel closes at exec, unless the child sends an errno first. */
static bool await_exec(struct launch *launch, struct error *error)
{
    int failure;
    bool failed = read(launch->channel, &failure, sizeof failure) == sizeof failure;
    close(launch->channel);
    launch->is_waiting = false;
    if (!failed)
        return true;
    if (launch->pid)
        waitpid(launch->pid, &launch->wait_status, 0);
    launch->pid = 0;
    return cannot_run(launch->program, failure, error);
}

/* Passes on other signals. Returns false if the command ends first. */
static bool await_trap(struct launch *launch)
{
    int status = 0;
    while (waitpid(launch->pid, &status, 0) > 0 && WIFSTOPPED(status)) {
        bool is_group_stop = status >> 16 == PTRACE_EVENT_STOP;
        if (WSTOPSIG(status) == SIGTRAP && !is_group_stop)
            return true;
        ptrace(PTRACE_CONT, launch->pid, NULL, is_group_stop ? 0L : (long)WSTOPSIG(status));
    }
    launch->pid = 0;
    return false;
}

static bool ended_early(const struct launch *launch, struct error *error)
{
    return error_set(error, "%s ended before its own code began", launch->program);
}

bool launch_trace(struct launch *launch, struct error *error)
{
    const long options = PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
    if (launch->is_traced || ptrace(PTRACE_SEIZE, launch->pid, NULL, options) == 0)
        return launch->is_traced = true;
    error_format(error, "cannot hold %s at its start: ptrace: %s", launch->program,
                 strerror(errno));
    return error_hint(error, "start it yourself, and attach with -p");
}

bool launch_hold_at_exec(struct launch *launch, struct error *error)
{
    if (!launch_trace(launch, error))
        return false;
    tell_to_exec(launch);
    launch->is_held = await_trap(launch);
    return await_exec(launch, error) && (launch->is_held || ended_early(launch, error));
}

bool launch_hold_at_entry(struct launch *launch, struct error *error)
{
    struct perf_event_attr attr = breakpoint_attr(procfs_entry_point(launch->pid));
    int breakpoint = event_open_one(&attr, launch->pid, -1);
    if (breakpoint < 0)
        return event_explain_failure(errno, "a hardware breakpoint", &attr, launch->pid, error);
    fcntl(breakpoint, F_SETOWN, launch->pid);
    fcntl(breakpoint, F_SETSIG, SIGTRAP);
    fcntl(breakpoint, F_SETFL, O_ASYNC);
    ptrace(PTRACE_CONT, launch->pid, NULL, NULL);
    launch->is_held = await_trap(launch);
    close(breakpoint);
    return launch->is_held || ended_early(launch, error);
}

bool launch_release(struct launch *launch, struct error *error)
{
    if (launch->is_held)
        ptrace(PTRACE_DETACH, launch->pid, NULL, NULL);
    launch->is_held = false;
    if (!launch->is_waiting)
        return true;
    tell_to_exec(launch);
    return await_exec(launch, error);
}

bool launch_has_ended(struct launch *launch)
{
    if (launch->pid && waitpid(launch->pid, &launch->wait_status, WNOHANG) != 0)
        launch->pid = 0;
    return !launch->pid;
}

void launch_free(struct launch *launch)
{
    if (launch->is_waiting)
        close(launch->channel);
    if (launch->pid && (launch->is_waiting || launch->is_held)) {
        kill(launch->pid, SIGKILL);
        waitpid(launch->pid, NULL, 0);
    }
    free(launch->program);
    *launch = (struct launch){0};
}
