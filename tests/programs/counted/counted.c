/* Counts its own calls, and prints the counts. One call of handle is much slower than the rest.
 *
 * usage: counted REQUESTS [crash] */
#include <stdio.h>
#include <stdlib.h>

static volatile unsigned long handles, parses, digits, fibs, audits, result;

static void digit(unsigned value)
{
    digits++;
    result += value;
}

static void parse(unsigned number)
{
    parses++;
    for (; number; number /= 10)
        digit(number % 10);
}

static unsigned fib(unsigned n)
{
    fibs++;
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

static void audit(void)
{
    audits++;
    for (unsigned i = 0; i < 3000000; i++)
        result += i;
}

static void handle(unsigned request)
{
    handles++;
    parse(request);
    result += fib(request % 7);
    if (request == 42)
        audit();
}

static void store(volatile int *place)
{
    parse(123);
    *place = 1; // NOLINT(clang-analyzer-core.NullDereference): the crash that was asked for
}

int main(int argc, char **argv)
{
    unsigned long requests = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    for (unsigned request = 1; request <= requests; request++)
        handle(request);
    if (argc > 2)
        store(NULL);
    printf("audit %lu\ndigit %lu\nfib %lu\nhandle %lu\nparse %lu\n", audits, digits, fibs, handles,
           parses);
    return 0;
}
