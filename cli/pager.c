#include "cli/pager.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t pager_start(void)
{
    char *command = getenv("PAGER");
    if (!command)
        command = "if command -v less >/dev/null; then exec less; else exec cat; fi";
    int ends[2];
    if (!*command || !isatty(STDOUT_FILENO) || pipe2(ends, O_CLOEXEC) != 0)
        return 0;
    setenv("LESS", "FRSX", 0); /* quit if it fits, pass colors, cut long lines, keep the screen */

    pid_t pager;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    if (posix_spawn(&pager, "/bin/sh", &actions, NULL, (char *[]){"sh", "-c", command, NULL},
                    environ) == 0) {
        dup2(ends[1], STDOUT_FILENO);
        signal(SIGINT, SIG_IGN); /* Ctrl-C is now the pager's */
    } else {
        pager = 0;
    }
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    close(ends[1]);
    return pager;
}

void pager_wait(pid_t pager)
{
    if (!pager)
        return;
    close(STDOUT_FILENO);
    while (waitpid(pager, NULL, 0) < 0 && errno == EINTR)
        continue;
}
