#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *error, const char *format, ...)
{
    /* Through a copy, so that a caller can wrap the message it already has. */
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(error->message, message, sizeof message);
    error->hint[0] = '\0';
}

void error_add_hint(struct error *error, const char *format, ...)
{
    size_t used = strlen(error->hint);
    if (used && used + 1 < sizeof error->hint)
        error->hint[used++] = '\n';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->hint + used, sizeof error->hint - used, format, arguments);
    va_end(arguments);
}
