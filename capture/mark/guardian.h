/* A child of the recorder that marks a running process, waits for the recorder to finish or die,
 * and then restores the process unless another recorder still uses it. */
#ifndef CAPTURE_MARK_GUARDIAN_H
#define CAPTURE_MARK_GUARDIAN_H

#include "capture/mark/code_lock.h"
#include "capture/mark/live_code.h"

/* Zeroed memory is none. */
struct guardian {
    pid_t pid;
    int channel;
};

/* Call it during a turn of `lock`. Returns once the process is marked, or could not be. */
bool guardian_start(struct guardian *guardian, struct live_code *code, const struct code_lock *lock,
                    struct error *error);
/* Returns false if the process stays marked though it should not. */
bool guardian_finish(struct guardian *guardian, struct error *error);

#endif
