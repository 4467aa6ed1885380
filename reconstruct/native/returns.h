/* Where flow lands does not always say in which call. The returns that it makes next often do. */
#ifndef RECONSTRUCT_NATIVE_RETURNS_H
#define RECONSTRUCT_NATIVE_RETURNS_H

#include "reconstruct/native/preview.h"

/* The returns from the frames that are open after a thread's present event, until flow next does
 * anything but call and return. They are gathered when first asked about. */
struct coming_returns {
    struct witness witness;           /* first, so that `agrees` finds the rest */
    const struct flow_thread *thread; /* until the preview begins */
    struct preview preview;
    VECTOR(uint64_t) targets;
    bool has_more;
};

void coming_returns_init(struct coming_returns *returns, struct threads *threads,
                         struct native_roles *roles);

/* Turns to the present event of `thread`. */
static inline void coming_returns_follow(struct coming_returns *returns,
                                         const struct flow_thread *thread)
{
    returns->thread = thread;
}

/* Where one goes; 0 if there are not that many. */
uint64_t coming_returns_target(struct coming_returns *returns, size_t index);
/* The index of the first that a stack of `depth` frames could not make, or SIZE_MAX. */
size_t coming_returns_misfit(struct coming_returns *returns, const struct frame *frames,
                             size_t depth);

static inline bool coming_returns_fit(struct coming_returns *returns, const struct frame *frames,
                                      size_t depth)
{
    return coming_returns_misfit(returns, frames, depth) == SIZE_MAX;
}

void coming_returns_release(struct coming_returns *returns);

#endif
