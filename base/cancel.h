/* Gives up long work early. Readers of logs and of spans ask here, and end as if their input had.
 * So whoever set the test must ask again at the end, and throw a cancelled result away. */
#ifndef BASE_CANCEL_H
#define BASE_CANCEL_H

#include <stdbool.h>

struct cancel_scope {
    bool (*test)(void *context);
    void *context;
    bool is_cancelled;
    struct cancel_scope *outer;
};

/* Applies the test to the calling thread's work until cancel_end, along with any outer ones. */
void cancel_begin(struct cancel_scope *scope, bool (*test)(void *context), void *context);
/* Returns whether its own test was ever true. */
bool cancel_end(struct cancel_scope *scope);

bool cancel_is_requested(void);

#endif
