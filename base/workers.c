#include "base/workers.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "base/thread.h"
#include "base/vector.h"

#include <sched.h>
#include <stdint.h>

struct queued_job {
    void *job;
    uint64_t ticket; /* its place among the jobs of all queues */
    bool has_run;
};

struct work_queue {
    struct workers *workers;
    bool owns_workers, is_cancelled, is_delivering;
    struct work work;
    uint64_t added, begun, done, taken; /* counts of jobs */
    size_t length;
    struct queued_job ring[];
};

struct worker {
    struct workers *all;
    pthread_t thread;
    bool has_started;
};

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t job_added, job_done;
    VECTOR(struct work_queue *) queues;
    uint64_t tickets;
    struct fatal_handler *fatal_handler;
    bool is_stopping;
    unsigned count, started;
    struct worker each[];
};

unsigned workers_for_all_cores(void)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return (unsigned)LESSER(count, WORKERS_MAX);
}

struct workers *workers_new(unsigned count)
{
    struct workers *workers = xcalloc(1, sizeof *workers + count * sizeof *workers->each);
    workers->count = count;
    workers->started = 1;
    workers->fatal_handler = fatal_handler_of_thread;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->job_added, NULL);
    pthread_cond_init(&workers->job_done, NULL);
    return workers;
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->is_stopping = true;
    pthread_cond_broadcast(&workers->job_added);
    pthread_mutex_unlock(&workers->lock);
    for (unsigned i = 0; i < workers->count; i++)
        if (workers->each[i].has_started)
            pthread_join(workers->each[i].thread, NULL);
    pthread_cond_destroy(&workers->job_done);
    pthread_cond_destroy(&workers->job_added);
    pthread_mutex_destroy(&workers->lock);
    vector_free(&workers->queues);
    free(workers);
}

unsigned workers_count(const struct workers *workers)
{
    return workers ? workers->count : 1;
}

static struct queued_job *job_at(struct work_queue *queue, uint64_t number)
{
    return &queue->ring[number % queue->length];
}

/* The next two are called, and return, with the lock held. */

/* Whichever worker finds the next job ready delivers it, so that none waits for a slower one. */
static void deliver_ready_jobs(struct work_queue *queue)
{
    while (!queue->is_delivering && queue->done < queue->begun &&
           job_at(queue, queue->done)->has_run) {
        if (queue->work.deliver && !queue->is_cancelled) {
            void *job = job_at(queue, queue->done)->job;
            queue->is_delivering = true;
            pthread_mutex_unlock(&queue->workers->lock);
            queue->work.deliver(queue->work.context, job);
            pthread_mutex_lock(&queue->workers->lock);
            queue->is_delivering = false;
        }
        queue->done++;
        pthread_cond_signal(&queue->workers->job_done);
    }
}

static void run_next_job(struct work_queue *queue, unsigned worker)
{
    struct queued_job *queued = job_at(queue, queue->begun++);
    if (!queue->is_cancelled) {
        pthread_mutex_unlock(&queue->workers->lock);
        queue->work.run(queue->work.context, worker, queued->job);
        pthread_mutex_lock(&queue->workers->lock);
    }
    queued->has_run = true;
    deliver_ready_jobs(queue);
}

/* The queue whose next job has waited longest, or NULL. */
static struct work_queue *most_urgent(const struct workers *workers)
{
    struct work_queue *best = NULL;
    VECTOR_EACH (each, &workers->queues) {
        struct work_queue *queue = *each;
        if (queue->begun < queue->added &&
            (!best || job_at(queue, queue->begun)->ticket < job_at(best, best->begun)->ticket))
            best = queue;
    }
    return best;
}

static void *serve(void *argument)
{
    struct worker *worker = argument;
    struct workers *workers = worker->all;
    fatal_handler_of_thread = workers->fatal_handler;
    pthread_mutex_lock(&workers->lock);
    while (!workers->is_stopping) {
        struct work_queue *queue = most_urgent(workers);
        if (queue)
            run_next_job(queue, (unsigned)(worker - workers->each));
        else
            pthread_cond_wait(&workers->job_added, &workers->lock);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

struct work_queue *work_queue_new(struct workers *workers, struct work work)
{
    size_t length = work.jobs_for_each_worker * workers_count(workers);
    struct work_queue *queue = xcalloc(1, sizeof *queue + length * sizeof *queue->ring);
    queue->owns_workers = !workers;
    queue->workers = workers = workers ? workers : workers_new(1);
    queue->work = work;
    queue->length = length;
    pthread_mutex_lock(&workers->lock);
    vector_push(&workers->queues, queue);
    pthread_mutex_unlock(&workers->lock);
    return queue;
}

void work_queue_free(struct work_queue *queue)
{
    if (!queue)
        return;
    struct workers *workers = queue->workers;
    pthread_mutex_lock(&workers->lock);
    for (size_t i = 0; i < workers->queues.count; i++)
        if (workers->queues.items[i] == queue)
            vector_remove(&workers->queues, i);
    pthread_mutex_unlock(&workers->lock);
    if (queue->owns_workers)
        workers_free(workers);
    free(queue);
}

bool work_queue_is_full(const struct work_queue *queue)
{
    return queue->added - queue->taken == queue->length;
}

void work_queue_add(struct work_queue *queue, void *job)
{
    struct workers *workers = queue->workers;
    pthread_mutex_lock(&workers->lock);
    *job_at(queue, queue->added++) = (struct queued_job){job, workers->tickets++, false};
    pthread_cond_signal(&workers->job_added);
    pthread_mutex_unlock(&workers->lock);
    /* A thread that cannot be made only costs speed: the caller does its share. */
    if (workers->started < workers->count) {
        struct worker *worker = &workers->each[workers->started++];
        worker->all = workers;
        worker->has_started = thread_start(&worker->thread, serve, worker);
    }
}

void *work_queue_take(struct work_queue *queue)
{
    if (queue->taken == queue->added)
        return NULL;
    struct workers *workers = queue->workers;
    pthread_mutex_lock(&workers->lock);
    while (queue->done == queue->taken)
        if (queue->begun < queue->added)
            run_next_job(queue, 0);
        else
            pthread_cond_wait(&workers->job_done, &workers->lock);
    pthread_mutex_unlock(&workers->lock);
    return job_at(queue, queue->taken++)->job;
}

void work_queue_cancel(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->workers->lock);
    queue->is_cancelled = true;
    pthread_mutex_unlock(&queue->workers->lock);
}

void work_queue_abandon(struct work_queue *queue)
{
    if (!queue)
        return;
    work_queue_cancel(queue);
    while (work_queue_take(queue))
        continue;
    work_queue_free(queue);
}
