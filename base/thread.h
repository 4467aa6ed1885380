/* Starts threads that are to work beside their creator. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* As pthread_create, but the thread begins on another processor if there is one. Linux can leave
 * it on its creator's for milliseconds, which is much of a short run. */
bool thread_start(pthread_t *thread, void *(*routine)(void *), void *argument);

#endif
