/* The threads that share a command's work, and the queues that hand it to them. The thread that
 * uses the queues is worker 0, and only one may at a time. */
#ifndef BASE_WORKERS_H
#define BASE_WORKERS_H

#include <stdbool.h>
#include <stddef.h>

enum {
    WORKERS_MAX = 256
};

struct workers;

unsigned workers_for_all_cores(void);

/* `count` includes the caller. The other threads start when there is work for them. */
struct workers *workers_new(unsigned count);
/* Free every queue first. Takes NULL. */
void workers_free(struct workers *workers);
/* Everywhere, NULL stands for the caller alone. */
unsigned workers_count(const struct workers *workers);

struct work {
    /* Runs on any worker, with other jobs at the same time. */
    void (*run)(void *context, unsigned worker, void *job);
    /* Unless NULL, follows `run` on any worker: for one job at a time, in the order of adding. */
    void (*deliver)(void *context, void *job);
    void *context;
    size_t jobs_for_each_worker; /* that the queue holds */
};

struct work_queue *work_queue_new(struct workers *workers, struct work work);
/* The queue must be empty. Takes NULL. */
void work_queue_free(struct work_queue *queue);

bool work_queue_is_full(const struct work_queue *queue);
/* The queue must not be full. */
void work_queue_add(struct work_queue *queue, void *job);
/* Returns the oldest job once it is done, and runs jobs until then. NULL if there is none. */
void *work_queue_take(struct work_queue *queue);
/* From now on, a job that has not begun counts as done without running. */
void work_queue_cancel(struct work_queue *queue);
/* Cancels a queue whose jobs leave nothing to take, waits for it, and frees it. Takes NULL. */
void work_queue_abandon(struct work_queue *queue);

#endif
