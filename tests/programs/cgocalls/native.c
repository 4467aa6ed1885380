// go:build cgo

#include "native.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

int askGo(int value);

__attribute__((noinline)) static int square(int value)
{
    return value * value;
}

int sum_of_squares(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += square(i);
    return sum;
}

void nap(void)
{
    usleep(1000);
}

__attribute__((noinline)) int call_back(int rounds)
{
    int value = 0;
    for (int i = 0; i < rounds; i++)
        value = askGo(value);
    return value;
}

static void *run_thread(void *argument)
{
    int *value = argument;
    *value = call_back(*value);
    return NULL;
}

int call_back_from_thread(int rounds)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_thread, &rounds) || pthread_join(thread, NULL))
        abort();
    return rounds;
}
