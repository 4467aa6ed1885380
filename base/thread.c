#include "base/thread.h"

#include <sched.h>

static bool start_elsewhere(pthread_t *thread, void *(*routine)(void *), void *argument)
{
    cpu_set_t allowed;
    pthread_attr_t attributes;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        CPU_COUNT(&allowed) < 2 || pthread_attr_init(&attributes) != 0)
        return false;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)here, &others);
    bool started = pthread_attr_setaffinity_np(&attributes, sizeof others, &others) == 0 &&
                   pthread_create(thread, &attributes, routine, argument) == 0;
    pthread_attr_destroy(&attributes);
    if (started)
        pthread_setaffinity_np(*thread, sizeof allowed, &allowed);
    return started;
}

bool thread_start(pthread_t *thread, void *(*routine)(void *), void *argument)
{
    return start_elsewhere(thread, routine, argument) ||
           pthread_create(thread, NULL, routine, argument) == 0;
}
