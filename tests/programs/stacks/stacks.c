/* Moves its stack in every way that C can, and calls mark wherever that could have gone wrong. Its
 * arguments name the scenes to play. */
#include "mark.h"

#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-signal-handler): no signal here comes while a lock is held

static volatile int yes = 1;

CALLED static void leaf(void)
{
    mark();
    STAY();
}

CALLED static void tail_two(void (*next)(void))
{
    mark();
    next();
}

CALLED static void tail_one(void)
{
    tail_two(leaf);
}

CALLED static int compare(const void *left, const void *right)
{
    mark();
    return strcmp(left, right);
}

CALLED static void scene_calls(void)
{
    char words[][4] = {"c", "a", "b"};
    tail_one();
    mark();
    qsort(words, 3, sizeof *words, compare);
    mark();
}

CALLED __attribute__((cold)) static void rarely(void)
{
    mark();
    STAY();
}

CALLED static void with_cold_part(int depth)
{
    if (yes) {
        rarely();
        if (depth)
            with_cold_part(depth - 1);
        rarely();
    }
    mark();
    STAY();
}

CALLED static void scene_cold(void)
{
    with_cold_part(2);
    mark();
}

static jmp_buf targets[5];

/* The levels in the mask `savers` call setjmp, and the deepest jumps to level 3. */
CALLED static void descend(int level, int savers)
{
    if (savers >> level & 1) {
        if (setjmp(targets[level])) {
            mark();
            return;
        }
    }
    if (level)
        descend(level - 1, savers);
    else if (yes)
        longjmp(targets[3], 1);
    mark();
    STAY();
}

/* Never returns between jumps, so only the calls of setjmp say where they land. */
CALLED static void retry(int level)
{
    for (volatile int tries = 0; tries < (level == 3 ? 3 : 1); tries++) {
        if (level == 3 && setjmp(targets[0]))
            mark();
        else if (level)
            retry(level - 1);
        else if (yes)
            longjmp(targets[0], 1);
    }
}

CALLED static void scene_longjmp(void)
{
    descend(4, 1 << 3);
    descend(4, 0x1f);
    retry(4);
    mark();
}

static sigjmp_buf way_out;

CALLED static void on_inner(int number)
{
    (void)number;
    mark();
    STAY();
}

CALLED static void on_outer(int number)
{
    (void)number;
    raise(SIGUSR2);
    leaf();
}

CALLED static void on_fault(int number)
{
    (void)number;
    mark();
    siglongjmp(way_out, 1);
}

CALLED static int load(const volatile int *address)
{
    return *address; // NOLINT(clang-analyzer-core.NullDereference): this is the fault
}

CALLED static void scene_signals(void)
{
    signal(SIGUSR1, on_outer);
    signal(SIGUSR2, on_inner);
    raise(SIGUSR1);
    mark();

    /* The second is delivered as the first returns. */
    struct sigaction blocking = {.sa_handler = on_inner};
    sigset_t before;
    sigfillset(&blocking.sa_mask);
    sigaction(SIGUSR1, &blocking, NULL);
    sigaction(SIGUSR2, &blocking, NULL);
    sigprocmask(SIG_BLOCK, &blocking.sa_mask, &before);
    raise(SIGUSR1);
    raise(SIGUSR2);
    sigprocmask(SIG_SETMASK, &before, NULL);
    mark();

    signal(SIGSEGV, on_fault);
    for (volatile int i = 0; i < 3; i++) {
        if (!sigsetjmp(way_out, 1))
            load(NULL);
        mark();
    }
}

// NOLINTEND(bugprone-signal-handler)

static ucontext_t contexts[4];
static int running;

CALLED static void switch_to(int next)
{
    int previous = running;
    running = next;
    swapcontext(&contexts[previous], &contexts[next]);
    mark();
    STAY();
}

CALLED static void yield_deep(int depth)
{
    if (depth)
        yield_deep(depth - 1);
    else
        switch_to(0);
    mark();
    STAY();
}

CALLED static void coroutine(int number)
{
    mark();
    yield_deep(number);
    switch_to(0);
    running = 0;
}

CALLED static void set_context(ucontext_t *context)
{
    setcontext(context);
    STAY();
}

CALLED static void scene_contexts(void)
{
    static char stacks[4][65536];
    for (int i = 1; i < 4; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
        contexts[i].uc_link = &contexts[0];
        makecontext(&contexts[i], (void (*)(void))coroutine, 1, i);
    }
    for (const char *turn = "123321213"; *turn; turn++)
        switch_to(*turn - '0');

    volatile int times = 0;
    getcontext(&contexts[0]);
    mark();
    if (times++ < 2)
        set_context(&contexts[0]);
    STAY();
}

CALLED static void run_plugin(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY);
    ((void (*)(void (*)(void)))dlsym(library, "plugin_run"))(leaf);
    dlclose(library);
    mark();
}

CALLED static void scene_plugins(void)
{
    run_plugin("./first.so");
    run_plugin("./second.so");
    run_plugin("./first.so");
}

static char *program;

CALLED static void run_child(pid_t child)
{
    if (!child) {
        mark();
        execl(program, program, "calls", NULL);
        _exit(1);
    }
    waitpid(child, NULL, 0);
    mark();
}

CALLED static void scene_fork(void)
{
    run_child(fork());
    STAY();
}

CALLED static void clean_up(const int *level)
{
    (void)level;
    mark();
    STAY();
}

CALLED static void exit_deep(int level)
{
    __attribute__((cleanup(clean_up))) const int guard = level;
    if (level)
        exit_deep(level - 1);
    else if (yes)
        pthread_exit(NULL);
}

CALLED static void *run_thread(void *unused)
{
    mark();
    exit_deep(3);
    return unused;
}

CALLED static void scene_cleanups(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_join(thread, NULL);
    mark();
}

#define INLINED __attribute__((always_inline)) static inline

INLINED void inlined_inner(int times)
{
    for (int i = 0; i < times; i++)
        mark();
    leaf();
}

CALLED static void with_inlined(int depth);

INLINED void inlined_outer(int depth)
{
    inlined_inner(yes);
    if (depth)
        with_inlined(depth - 1);
    mark();
    inlined_inner(2);
}

CALLED static void with_inlined(int depth)
{
    inlined_outer(depth);
    mark();
    STAY();
}

CALLED static void scene_inlined(void)
{
    with_inlined(2);
    STAY();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"calls", scene_calls},     {"cold", scene_cold},         {"longjmp", scene_longjmp},
        {"signals", scene_signals}, {"contexts", scene_contexts}, {"plugins", scene_plugins},
        {"fork", scene_fork},       {"cleanups", scene_cleanups}, {"inlined", scene_inlined},
    };
    program = argv[0];
    for (int i = 1; i < argc; i++)
        for (size_t j = 0; j < sizeof scenes / sizeof *scenes; j++)
            if (strcmp(argv[i], scenes[j].name) == 0)
                scenes[j].play();
    mark();
    return 0;
}
