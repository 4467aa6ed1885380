/* Starts a command in steps, so that events can be opened on it before it runs. */
#ifndef CAPTURE_TARGET_LAUNCH_H
#define CAPTURE_TARGET_LAUNCH_H

#include "base/error.h"

#include <signal.h>
#include <sys/types.h>

/* Zeroed memory is no command. */
struct launch {
    char *program; /* its path */
    pid_t pid;     /* 0 once it has been waited for */
    int channel;   /* to the child, until it calls exec */
    bool is_waiting, is_traced, is_held;
    int wait_status;
};

/* Finds the program, and forks a child that waits, with `mask` as its blocked signals. */
bool launch_prepare(struct launch *launch, char *const *command, const sigset_t *mask,
                    struct error *error);
/* The first step of launch_hold_at_exec. If it fails, the command can still be released. */
bool launch_trace(struct launch *launch, struct error *error);
/* Lets it call exec, and holds it before the program's first instruction. */
bool launch_hold_at_exec(struct launch *launch, struct error *error);
/* Lets a held program load its libraries, and holds it again at its entry point. */
bool launch_hold_at_entry(struct launch *launch, struct error *error);
/* Lets a waiting or held command run. */
bool launch_release(struct launch *launch, struct error *error);

/* Whether it has ended; `wait_status` then says how. */
bool launch_has_ended(struct launch *launch);
/* Kills a command that was never released. */
void launch_free(struct launch *launch);

#endif
