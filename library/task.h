/* The library does all its work on threads of its own, while the caller waits. That gives two
 * things:
 *
 * - A task can pause in the middle of a query, which turns events that are pushed into a cursor.
 * - When memory runs out, the thread that failed stops for good, and the caller gets an error.
 *   Nothing is unwound, so what other threads still point at stays valid. For that to hold, a task
 *   must never be given the caller's memory. */
#ifndef LIBRARY_TASK_H
#define LIBRARY_TASK_H

#include "base/fatal.h"

#include <pthread.h>

/* The tasks and workers of one trace. */
struct crew {
    struct fatal_handler handler;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic bool is_broken;
    struct error failure;
};

enum task_state {
    TASK_IDLE, /* it has no thread */
    TASK_RUNNING,
    TASK_PAUSED,
    TASK_ENDING,
};

struct task {
    struct crew *crew;
    void (*run)(void *context);
    void *context;
    enum task_state state;
    pthread_t thread;
};

void crew_init(struct crew *crew);

/* Starts an idle task or wakes a paused one, and waits until it is either again. Returns false if
 * the crew is broken. */
bool task_resume(struct task *task);
/* For the task itself. */
void task_pause(struct task *task);

#endif
