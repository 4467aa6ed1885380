#include "library/task.h"

#include <signal.h>
#include <string.h>

static void stop_for_good(struct fatal_handler *handler, const struct error *error)
{
    struct crew *crew = (struct crew *)handler;
    pthread_mutex_lock(&crew->lock);
    if (!crew->is_broken)
        crew->failure = *error;
    crew->is_broken = true;
    pthread_cond_broadcast(&crew->changed);
    for (;;)
        pthread_cond_wait(&crew->changed, &crew->lock);
}

void crew_init(struct crew *crew)
{
    crew->handler.handle = stop_for_good;
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->changed, NULL);
}

static void hand_back(struct task *task, enum task_state state)
{
    struct crew *crew = task->crew;
    pthread_mutex_lock(&crew->lock);
    task->state = state;
    pthread_cond_broadcast(&crew->changed);
    while (task->state == TASK_PAUSED)
        pthread_cond_wait(&crew->changed, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}

void task_pause(struct task *task)
{
    hand_back(task, TASK_PAUSED);
}

static void *run_task(void *argument)
{
    struct task *task = argument;
    fatal_handler_of_thread = &task->crew->handler;
    task->run(task->context);
    hand_back(task, TASK_ENDING);
    return NULL;
}

/* The thread and its workers block every signal, so that the program's own threads get them. */
static void start_thread(struct task *task)
{
    sigset_t all, earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &earlier);
    int failure = pthread_create(&task->thread, NULL, run_task, task);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    if (failure) {
        error_format(&task->crew->failure, "cannot start a thread: %s", strerror(failure));
        task->crew->is_broken = true;
    }
}

bool task_resume(struct task *task)
{
    struct crew *crew = task->crew;
    pthread_mutex_lock(&crew->lock);
    if (!crew->is_broken) {
        if (task->state == TASK_IDLE)
            start_thread(task);
        task->state = TASK_RUNNING;
        pthread_cond_broadcast(&crew->changed);
    }
    while (task->state == TASK_RUNNING && !crew->is_broken)
        pthread_cond_wait(&crew->changed, &crew->lock);
    bool is_whole = !crew->is_broken;
    pthread_mutex_unlock(&crew->lock);
    if (is_whole && task->state == TASK_ENDING) {
        pthread_join(task->thread, NULL);
        task->state = TASK_IDLE;
    }
    return is_whole;
}
