/* nested MILLISECONDS: spends that much processor time in frames that are hard to unwind, along a
 * few known paths. With a second argument, it spends it all below a frame of 16 KiB. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FRAME __attribute__((noipa))

static volatile long sink;

FRAME void leaf(void)
{
    for (int i = 0; i < 2000; i++)
        sink++;
}

/* On x86-64, an expression finds the caller of a frame that is both aligned and of varying size. */
FRAME void aligned(int size)
{
    _Alignas(64) volatile char fixed[64];
    volatile char varying[size];
    fixed[0] = varying[0] = 1;
    leaf();
    sink += fixed[0] + varying[0];
}

FRAME int compare(const void *left, const void *right)
{
    leaf();
    return memcmp(left, right, 1);
}

FRAME void handler(int number)
{
    for (int i = 0; i < 4; i++)
        leaf();
    sink += number;
}

FRAME void outer(void)
{
    char letters[] = "cab";
    aligned(100);
    qsort(letters, 3, 1, compare);
    raise(SIGUSR1);
    sink++;
}

FRAME void large(void)
{
    volatile char room[16384];
    for (size_t i = 0; i < sizeof room; i += 1024)
        room[i] = 1; /* the kernel copies only pages that are in memory */
    for (int i = 0; i < 100; i++)
        leaf();
    sink += room[0];
}

/* A harness that samples the program from within supplies its own. */
__attribute__((weak)) void set_handler(int number, void (*function)(int))
{
    signal(number, function);
}

int main(int argc, char **argv)
{
    set_handler(SIGUSR1, handler);
    for (long end = clock() + atol(argv[1]) * 1000; clock() < end;)
        for (int i = 0; i < 10; i++)
            argc > 2 ? large() : outer();
    return 0;
}
