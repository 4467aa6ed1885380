/* The two failures that no caller can handle: a broken invariant, and no memory. */
#ifndef BASE_FATAL_H
#define BASE_FATAL_H

#include "base/error.h"

/* `handler` must not return. Without one, a fatal failure aborts. */
void fatal_set_handler(void (*handler)(const struct error *error));

struct fatal_handler {
    void (*handle)(struct fatal_handler *handler, const struct error *error);
};

/* Unless NULL, it takes the place of that handler. Workers take on their maker's. */
extern _Thread_local struct fatal_handler *fatal_handler_of_thread;

_Noreturn void fatal_bug(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
_Noreturn void fatal_out_of_memory(void);

#define BUG(...) fatal_bug(__FILE__, __LINE__, __VA_ARGS__)

#endif
