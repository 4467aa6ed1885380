/* The one error convention: a function that can fail on bad input takes a `struct error *` last,
 * fills it, and returns false or NULL. A broken invariant is a BUG instead (base/fatal.h). */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdbool.h>

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

struct error {
    char message[1024]; /* names the file and the cause */
    char hint[1024];    /* the next step, a line each; may be empty */
};

/* Sets the message and clears the hint. */
void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Adds a line to the hint. */
void error_add_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* The same, as expressions that are false: `return error_set(error, ...);`. */
#define error_set(...) (error_format(__VA_ARGS__), error_failure())
#define error_hint(...) (error_add_hint(__VA_ARGS__), error_failure())

static inline bool error_failure(void)
{
    return false;
}

#endif
