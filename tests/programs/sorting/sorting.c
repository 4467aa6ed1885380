/* Calls back from the C library, recurses, starts a thread and crashes: something to step through.
 */
#include <pthread.h>
#include <stdlib.h>

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static int triangle(int n)
{
    if (!n)
        return 0;
    return n + triangle(n - 1);
}

static void *idle(void *argument)
{
    return argument;
}

int main(void)
{
    int numbers[] = {3, 1, 2};
    qsort(numbers, 3, sizeof *numbers, compare);
    volatile int sum = triangle(3);
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    pthread_join(thread, NULL);
    *(volatile int *)(long)sum = 1;
}
