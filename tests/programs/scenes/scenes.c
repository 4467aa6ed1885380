/* usage: scenes NAME...
 * Each scene makes control flow of a kind that an emulated recording must get right. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))

static const char *program;
static volatile int sink;
static volatile sig_atomic_t ticks;
static sigjmp_buf recovery;

KEPT static int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KEPT static int descend(int depth)
{
    return depth ? descend(depth - 1) + sink : 0;
}

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Indirect calls, and more returns than the hardware's return stack holds. */
KEPT static void compute(void)
{
    int numbers[200];
    for (int i = 0; i < 200; i++)
        numbers[i] = i * 7919 % 201;
    qsort(numbers, 200, sizeof *numbers, compare);
    sink = fibonacci(12) + descend(100);
}

KEPT static void *work(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    for (int i = 0; i < 12; i++) {
        sink = fibonacci(10);
        usleep(200);
    }
    return unused;
}

KEPT static void threads(void)
{
    pthread_t workers[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&workers[i], NULL, work, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(workers[i], NULL);
}

KEPT static void tick(int number)
{
    (void)number;
    ticks = ticks + 1;
}

/* Signals that interrupt a loop; then two at once; then a handler called as a function. */
KEPT static void signals(void)
{
    signal(SIGALRM, tick);
    signal(SIGUSR1, tick);
    signal(SIGUSR2, tick);
    while (ticks < 10) {
        int before = ticks;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
        while (ticks == before)
            sink = fibonacci(3);
    }
    sigset_t pair;
    sigemptyset(&pair);
    sigaddset(&pair, SIGUSR1);
    sigaddset(&pair, SIGUSR2);
    sigprocmask(SIG_BLOCK, &pair, NULL);
    raise(SIGUSR1);
    raise(SIGUSR2);
    sigprocmask(SIG_UNBLOCK, &pair, NULL);
    tick(SIGUSR1);
}

KEPT static void recover(int number)
{
    siglongjmp(recovery, number);
}

KEPT static void unreached(void)
{
    sink = 1;
}

KEPT static void crash(void)
{
    static int *volatile nowhere;
    *nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference): this is the fault
    unreached();
}

KEPT static void faults(void)
{
    signal(SIGSEGV, recover);
    for (int i = 0; i < 5; i++)
        if (!sigsetjmp(recovery, 1))
            crash();
    signal(SIGSEGV, SIG_DFL);
}

KEPT static void library(void)
{
    void *handle = dlopen("libm.so.6", RTLD_NOW);
    double (*cube_root)(double) = (double (*)(double))dlsym(handle, "cbrt");
    sink = (int)cube_root(27);
    dlclose(handle);
}

/* Runs the second page of first.so, then that of second.so, at one address. */
KEPT static void remap(void)
{
    void *place = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const char *files[] = {"first.so", "second.so"};
    for (int i = 0; i < 2; i++) {
        int file = open(files[i], O_RDONLY);
        ((void (*)(void))mmap(place, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file,
                              4096))();
        munmap(place, 4096);
        close(file);
    }
}

KEPT static void forks(void)
{
    if (fork() == 0) {
        compute();
        _exit(0);
    }
    compute();
    wait(NULL);
}

KEPT static void execs(void)
{
    if (fork() == 0) {
        execl("/nonexistent", "nonexistent", NULL);
        execl(program, program, "compute", NULL);
        _exit(1);
    }
    wait(NULL);
}

KEPT static void waits(void)
{
    compute();
    puts("waiting");
    fflush(stdout);
    sleep(60);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"compute", compute}, {"threads", threads}, {"signals", signals},
                  {"faults", faults},   {"library", library}, {"remap", remap},
                  {"forks", forks},     {"execs", execs},     {"crash", crash},
                  {"waits", waits}};
    program = arguments[0];
    for (int i = 1; i < count; i++)
        for (size_t scene = 0; scene < sizeof scenes / sizeof *scenes; scene++)
            if (strcmp(arguments[i], scenes[scene].name) == 0)
                scenes[scene].play();
    return 0;
}
