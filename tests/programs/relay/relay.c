/* Three threads hand a baton round, so that each takes over a CPU the moment that another leaves.
 * Each does its own work, with short system calls in it. */
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

enum {
    RUNNERS = 3,
    LAPS = 150,
};

static sem_t batons[RUNNERS];
static volatile unsigned long total;

static void step(unsigned long stride)
{
    total += stride % 3 ? stride : 1;
}

static void *run(void *argument)
{
    sem_t *baton = argument;
    unsigned long runner = (unsigned long)(baton - batons);
    for (unsigned long lap = 0; lap < LAPS; lap++) {
        sem_wait(baton);
        for (unsigned long i = 0; i < 10 + lap % 7 + runner; i++) {
            step(i * lap + runner);
            if (i % 8 == runner)
                getppid();
        }
        sem_post(&batons[(runner + 1) % RUNNERS]);
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[RUNNERS];
    for (unsigned i = 0; i < RUNNERS; i++)
        sem_init(&batons[i], 0, i == 0);
    for (unsigned i = 0; i < RUNNERS; i++)
        pthread_create(&threads[i], NULL, run, &batons[i]);
    for (unsigned i = 0; i < RUNNERS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
