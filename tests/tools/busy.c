/* Something to record: busy MODE [ARGUMENT]. Each mode ends by itself within a minute.
 *
 *   spin MS     burns that much CPU time in outer > inner, on the main thread
 *   family MS   the same on a second thread, and then in a child process
 *   serve FILE  makes FILE when its two threads spin; SIGUSR1 starts a third, which calls rare
 *   hot         calls inner as fast as it can
 *   slow        calls request, a few times quickly and then, on a new thread, for 300 ms
 *   wake        a thread wakes another through a pipe, 20 times; then a system call fails
 *   crash       spins, and aborts */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* So that tests find these functions, with frames and returns of their own, in any build. */
#ifdef __clang__
#define KEPT __attribute__((noinline, optnone, no_sanitize("address", "undefined"))) static
#else
#define KEPT __attribute__((noipa, optimize("O0"), no_sanitize("address", "undefined"))) static
#endif

static volatile unsigned counter;
static int pipe_ends[2];

static long cpu_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

KEPT void inner(int rounds)
{
    for (int i = 0; i < rounds; i++)
        counter = counter + 1;
}

KEPT void outer(long milliseconds)
{
    for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
        inner(50000);
    counter = 0;
}

KEPT void rare(void)
{
    counter = 0;
}

KEPT void request(int microseconds)
{
    if (microseconds)
        usleep((useconds_t)microseconds);
    counter = 0;
}

static void *worker(void *milliseconds)
{
    prctl(PR_SET_NAME, "worker");
    outer((long)(intptr_t)milliseconds);
    return NULL;
}

static void *latecomer(void *unused)
{
    prctl(PR_SET_NAME, "latecomer");
    outer(30);
    rare();
    return unused;
}

static void *slow_client(void *unused)
{
    prctl(PR_SET_NAME, "client");
    outer(20);
    request(300000);
    return unused;
}

static void *sleeper(void *unused)
{
    prctl(PR_SET_NAME, "sleeper");
    for (char byte; read(pipe_ends[0], &byte, 1) == 1;)
        continue;
    return unused;
}

static pthread_t start(void *(*routine)(void *), long argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, routine, (void *)(intptr_t)argument) != 0)
        exit(1);
    return thread;
}

static void family(long milliseconds)
{
    pthread_join(start(worker, milliseconds), NULL);
    if (fork() == 0) {
        prctl(PR_SET_NAME, "child");
        outer(milliseconds);
        _exit(0);
    }
    wait(NULL);
}

/* It sleeps most of the time, to leave the machine to other tests. */
static void *trickle(void *unused)
{
    prctl(PR_SET_NAME, "worker");
    for (;; usleep(4000))
        outer(1);
    return unused;
}

static void serve(const char *ready)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    start(trickle, 0);
    close(open(ready, O_WRONLY | O_CREAT, 0644));
    for (;; outer(1))
        if (sigtimedwait(&wanted, NULL, &(struct timespec){0, 4000000}) == SIGUSR1)
            pthread_detach(start(latecomer, 0));
}

static void slow(void)
{
    for (int i = 0; i < 100; i++)
        request(0);
    pthread_join(start(slow_client, 0), NULL);
}

static int wake(void)
{
    if (pipe(pipe_ends) != 0)
        return 1;
    pthread_t thread = start(sleeper, 0);
    for (int i = 0; i < 20 && write(pipe_ends[1], "", 1) == 1; i++)
        usleep(2000);
    close(pipe_ends[1]);
    pthread_join(thread, NULL);
    outer(20);
    return chdir("/no/such/folder") == 0;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "", *argument = argc > 2 ? argv[2] : "30";
    long milliseconds = strtol(argument, NULL, 10);
    alarm(60);
    if (strcmp(mode, "spin") == 0) {
        outer(milliseconds);
    } else if (strcmp(mode, "family") == 0) {
        family(milliseconds);
    } else if (strcmp(mode, "serve") == 0) {
        serve(argument);
    } else if (strcmp(mode, "hot") == 0) {
        while (true)
            inner(1);
    } else if (strcmp(mode, "slow") == 0) {
        slow();
    } else if (strcmp(mode, "wake") == 0) {
        return wake();
    } else if (strcmp(mode, "crash") == 0) {
        outer(milliseconds);
        abort();
    } else {
        return 2;
    }
    return 0;
}
