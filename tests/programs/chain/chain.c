/* A request that waits for a thread, which waits for another, which does slow work. A fourth
 * thread is busy, and holds nothing up. */
#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>
#include <time.h>
#include <unistd.h>

static sem_t asked[2], answered[2];
static volatile unsigned long sink;

static inline __attribute__((always_inline)) void work_for(long milliseconds)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (int i = 0; i < 200000; i++)
            sink++;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 <
             milliseconds);
}

static void ask(int thread)
{
    sem_post(&asked[thread]);
    sem_wait(&answered[thread]);
}

static void *planted_work(void *unused)
{
    sem_wait(&asked[1]);
    work_for(300);
    sem_post(&answered[1]);
    return unused;
}

static void *middle(void *unused)
{
    sem_wait(&asked[0]);
    ask(1);
    sem_post(&answered[0]);
    return unused;
}

static void *decoy(void *unused)
{
    work_for(2000);
    return unused;
}

static void request(void)
{
    work_for(10);
    ask(0);
    work_for(10);
}

int main(void)
{
    void *(*const bodies[])(void *) = {planted_work, middle, decoy};
    for (size_t i = 0; i < 2; i++) {
        sem_init(&asked[i], 0, 0);
        sem_init(&answered[i], 0, 0);
    }
    for (size_t i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, bodies[i], NULL);
    }
    request();
    _exit(0);
}
