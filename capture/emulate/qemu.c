#include "capture/emulate/qemu.h"

#include "base/buffer.h"
#include "base/files/file.h"
#include "base/files/path_search.h"
#include "base/memory.h"
#include "capture/system/clock.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static bool find_command(struct qemu *qemu, const char *command, struct error *error)
{
    qemu->command_file = path_search(command);
    if (!qemu->command_file)
        return error_set(error, "cannot run %s: command not found", command);
    if (!exec_target_find(&qemu->target, qemu->command_file))
        return error_set(error, "cannot run %s: %s",
                         qemu->target.interpreter ? qemu->target.interpreter : command,
                         strerror(errno));
    if (qemu->target.machine == EM_X86_64)
        qemu->machine = MACHINE_X86_64;
    else if (qemu->target.machine == EM_AARCH64)
        qemu->machine = MACHINE_ARM64;
    else
        return error_set(error, "cannot emulate %s: it is not an x86-64 or arm64 program",
                         qemu->target.program);
    return true;
}

/* In a build tree the plugin lies beside the program. */
char *qemu_find_plugin(const char *name, struct error *error)
{
    char *self = realpath("/proc/self/exe", NULL);
    char *path = self ? xasprintf("%.*s%s", (int)(file_base_name(self) - self), self, name) : NULL;
    free(self);
    if (path && access(path, R_OK) == 0)
        return path;
    free(path);
    path = xasprintf(PKGLIBDIR "/%s", name);
    if (access(path, R_OK) == 0)
        return path;
    error_format(error, "cannot open the QEMU plugin %s: %s", path, strerror(errno));
    error_add_hint(error, "install backtrail again");
    free(path);
    return NULL;
}

/* Returns 0, or why QEMU did not start. */
static int read_help(const char *path, struct buffer *help)
{
    enum {
        LONGEST_HELP = 64 * 1024
    };
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child;
    int failure =
        posix_spawn(&child, path, &actions, NULL, (char *[]){(char *)path, "-h", NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    for (ssize_t size;
         (size = read(ends[0], buffer_room(help, LONGEST_HELP), LONGEST_HELP - help->size)) > 0;)
        help->size += (size_t)size;
    close(ends[0]);
    if (!failure)
        waitpid(child, NULL, 0);
    return failure;
}

/* The version does not tell: a static build of any version takes no plugins. */
static bool check_qemu(const struct qemu *qemu, const char *name, struct error *error)
{
    struct buffer help = {0};
    int failure = read_help(qemu->path, &help);
    bool is_for_machine = strstr(buffer_string(&help), name);
    bool takes_plugins = strstr(buffer_string(&help), "\n-plugin ");
    buffer_free(&help);
    if (failure)
        return error_set(error, "cannot run %s: %s", qemu->path, strerror(failure));
    if (!is_for_machine)
        return error_set(error, "%s is not %s, which %s needs", qemu->path, name,
                         qemu->target.program);
    if (takes_plugins)
        return true;
    error_format(error, "%s was built without plugins, so it cannot record", qemu->path);
    error_add_hint(error,
                   "on Debian 13, run scripts/get-qemu (installed as " PKGLIBDIR "/get-qemu)");
    return error_hint(error, "or name a QEMU that is not a static build, with --qemu PATH");
}

/* Where get-qemu puts one. Returns NULL if it is not there. */
static char *find_in_cache(const char *name)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    char *path = cache && *cache ? xasprintf("%s/backtrail/qemu/%s", cache, name)
                                 : xasprintf("%s/.cache/backtrail/qemu/%s", home ? home : "", name);
    char *found = realpath(path, NULL);
    free(path);
    return found;
}

static bool find_in_path(struct qemu *qemu, const char *command, const char *name,
                         struct error *error)
{
    char *found = path_search(command);
    qemu->path = found ? realpath(found, NULL) : NULL;
    free(found);
    if (qemu->path)
        return check_qemu(qemu, name, error);
    error_format(error, "cannot find %s", command);
    return error_hint(error, "install the package qemu-user, or name a QEMU with --qemu PATH");
}

static bool find_emulator(struct qemu *qemu, const char *chosen, struct error *error)
{
    const char *name = qemu->machine == MACHINE_ARM64 ? "qemu-aarch64" : "qemu-x86_64";
    if (find_in_path(qemu, chosen ? chosen : name, name, error))
        return true;
    free(qemu->path);
    qemu->path = chosen ? NULL : find_in_cache(name);
    return qemu->path && check_qemu(qemu, name, error);
}

bool qemu_find(struct qemu *qemu, const char *command, const char *chosen, struct error *error)
{
    *qemu = (struct qemu){0};
    return find_command(qemu, command, error) && find_emulator(qemu, chosen, error) &&
           (qemu->plugin = qemu_find_plugin("backtrail-qemu.so", error));
}

void qemu_free(struct qemu *qemu)
{
    free(qemu->path);
    free(qemu->plugin);
    free(qemu->command_file);
}

static void wait_for(pid_t child, const sigset_t *signals, struct journal *journal,
                     struct qemu_run *run)
{
    const uint64_t second = 1000000000, grace = 2 * second, longest_start = 30 * second;
    /* The duration counts from the program's first block, since QEMU can be slow to start. */
    uint64_t duration = LESSER(run->duration, UINT64_MAX / 2);
    uint64_t deadline =
        duration ? clock_nanoseconds(CLOCK_MONOTONIC) + longest_start + duration : UINT64_MAX;
    struct timespec pause = {.tv_nsec = 1000000};
    int sent = 0;
    while (waitpid(child, &run->wait_status, WNOHANG) == 0) {
        siginfo_t signal;
        /* The terminal sends its signals to the command too. */
        if (sigtimedwait(signals, &signal, &pause) > 0 && signal.si_signo != SIGCHLD &&
            signal.si_code != SI_KERNEL)
            kill(child, signal.si_signo);
        run->poll(run->context);
        uint64_t now = clock_nanoseconds(CLOCK_MONOTONIC);
        if (duration && !sent && journal->header->block_count)
            deadline = LESSER(deadline, now + duration);
        if (now >= deadline) {
            journal->header->is_closed = true;
            journal->end_time = LESSER(journal->end_time, deadline);
            deadline += grace;
            sent = sent ? SIGKILL : SIGTERM;
            kill(child, sent);
        }
    }
    if (WIFSIGNALED(run->wait_status) && WTERMSIG(run->wait_status) == sent)
        run->wait_status = 0;
}

bool qemu_run(const struct qemu *qemu, struct journal *journal, struct qemu_run *run,
              struct error *error)
{
    static const int handled[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t signals, earlier;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&signals, handled[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &earlier);
    pid_t child = fork();
    if (child == 0) {
        struct qemu_tools tools = {qemu->path, qemu->plugin, journal->path};
        sigprocmask(SIG_SETMASK, &earlier, NULL);
        qemu_exec(&tools, &qemu->target, run->arguments, environ);
        _exit(127);
    }
    if (child < 0)
        error_format(error, "cannot start %s: %s", qemu->path, strerror(errno));
    else
        wait_for(child, &signals, journal, run);
    /* Encoding can take minutes, and the run would be lost to a second Ctrl-C, or to a supervisor
     * that signals twice. SIGQUIT is left as the way to give up. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    return child > 0;
}
