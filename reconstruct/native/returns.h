/* Where flow lands does not always say in which call. The returns that it makes next often do. */
#ifndef RECONSTRUCT_NATIVE_RETURNS_H
#define RECONSTRUCT_NATIVE_RETURNS_H

#include "reconstruct/native/roles.h"
#include "reconstruct/threads.h"

/* Start zeroed, but for the first three. */
struct coming_returns {
    struct ledger *ledger;
    struct threads *threads;
    struct native_roles *roles;
    VECTOR(uint64_t) targets;
    VECTOR(uint64_t) open_calls;
    bool is_in_retpoline;
};

/* Gathers the returns from the frames that are open after the thread's present event, until flow
 * next does anything but call and return. */
void coming_returns_gather(struct coming_returns *returns, const struct flow_thread *thread);
/* Whether they could be those of a stack of `depth` frames. */
bool coming_returns_fit(const struct coming_returns *returns, const struct frame *frames,
                        size_t depth);
void coming_returns_release(struct coming_returns *returns);

#endif
