/* Warnings that the stages collect and cli/ prints. Zeroed memory is an empty list. Not for use
 * from workers: their order would follow the thread count. */
#ifndef BASE_WARNINGS_H
#define BASE_WARNINGS_H

#include "base/error.h"
#include "base/vector.h"

struct warning {
    char *message;
    char *hint; /* NULL if there is no next step */
};

struct warnings {
    VECTOR(struct warning) list;
};

/* Adds a warning unless an equal one is there. `hint` may be NULL. */
void warnings_add(struct warnings *warnings, const char *hint, const char *format, ...)
    PRINTF_LIKE(3);
void warnings_free(struct warnings *warnings);

#endif
