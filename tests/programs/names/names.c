/* A program with an inlined call, a cold part, an alias and calls through the PLT. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int sink;

static inline __attribute__((always_inline)) void inner(int value)
{
    sink = value * 3;
}

static inline __attribute__((always_inline)) void middle(int value)
{
    inner(value + sink);
    sink++;
}

__attribute__((noinline, cold)) static void complain(const char *text)
{
    puts(text);
}

__attribute__((noinline)) int work(const char *text)
{
    for (size_t i = strlen(text); i; i--)
        middle((int)i);
    if (sink == 1) {
        complain(text);
        abort();
    }
    return sink;
}

int work_alias(const char *text) __attribute__((alias("work")));

int main(int argc, char **argv)
{
    int rounds = argc > 1 ? atoi(argv[1]) : 1;
    while (rounds--)
        work("some text that is long enough to take a little while");
    return 0;
}
