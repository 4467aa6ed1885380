/* The program of the recordings in 0.1.0/. It is built with -g -static -nostdlib. */
#include <sys/syscall.h>

#ifndef N
#define N 10
#endif

static int fib(int n)
{
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

void start(void) __asm__("_start");

void start(void)
{
    fib(N);
#ifdef __x86_64__
    __asm__ volatile("syscall" : : "a"(SYS_exit), "D"(0));
#else
    __asm__ volatile("mov x0, 0; mov x8, %0; svc 0" : : "i"(SYS_exit));
#endif
}
