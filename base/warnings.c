#include "base/warnings.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A damaged file can give a warning for each of its records. */
enum {
    MAX_WARNINGS = 200
};

void warnings_add(struct warnings *warnings, const char *hint, const char *format, ...)
{
    if (warnings->list.count > MAX_WARNINGS)
        return;
    if (warnings->list.count == MAX_WARNINGS) {
        vector_push(&warnings->list, (struct warning){xstrdup("more warnings are left out"), NULL});
        return;
    }
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    VECTOR_EACH (warning, &warnings->list)
        if (strcmp(warning->message, message) == 0)
            return;
    vector_push(&warnings->list, (struct warning){xstrdup(message), hint ? xstrdup(hint) : NULL});
}

void warnings_free(struct warnings *warnings)
{
    VECTOR_EACH (warning, &warnings->list) {
        free(warning->message);
        free(warning->hint);
    }
    vector_free(&warnings->list);
}
