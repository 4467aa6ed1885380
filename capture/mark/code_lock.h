/* Keeps recorders of one process from changing its code under one another. The locks are on files
 * of the process in /proc, so they leave nothing behind. */
#ifndef CAPTURE_MARK_CODE_LOCK_H
#define CAPTURE_MARK_CODE_LOCK_H

#include <stdbool.h>
#include <stdint.h>

/* Descriptors, which a forked child shares. */
struct code_lock {
    int users; /* shared by all that record the code as it is now */
    int turn;  /* held by the one that is looking at the code, or changing it */
};

void code_lock_open(struct code_lock *lock, int32_t pid);
void code_lock_close(struct code_lock *lock);

/* Returns false if another recorder keeps its turn for too long. */
bool code_lock_take_turn(const struct code_lock *lock);
/* During a turn: whether nobody else uses the code. The caller then counts as a user. */
bool code_lock_is_alone(const struct code_lock *lock);
void code_lock_end_turn(const struct code_lock *lock);
/* During a turn: stops counting as a user, and ends it. */
void code_lock_leave(const struct code_lock *lock);

#endif
