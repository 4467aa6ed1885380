#include "base/fatal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void (*fatal_handler)(const struct error *error);
_Thread_local struct fatal_handler *fatal_handler_of_thread;

void fatal_set_handler(void (*handler)(const struct error *error))
{
    fatal_handler = handler;
}

static _Noreturn void die(const struct error *error)
{
    if (fatal_handler_of_thread)
        fatal_handler_of_thread->handle(fatal_handler_of_thread, error);
    if (fatal_handler)
        fatal_handler(error);
    abort();
}

void fatal_bug(const char *file, int line, const char *format, ...)
{
    char what[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);

    struct error error;
    error_format(&error, "internal error at %s:%d: %s", file, line, what);
    error_add_hint(&error, "this is a bug in backtrail; please report it with the input");
    die(&error);
}

void fatal_out_of_memory(void)
{
    struct error error;
    error_format(&error, "out of memory");
    error_add_hint(&error, "raise the limit (ulimit -v), or use fewer threads with -j");
    die(&error);
}
