/* The call stack at a point of a replay. */
#ifndef QUERY_REPLAY_REPLAY_STACK_H
#define QUERY_REPLAY_REPLAY_STACK_H

#include "query/replay/replay.h"

struct replay_frame {
    uint32_t function;
    bool is_exception;
    /* What it runs next: the point's own instruction, a return address, or where it was
     * interrupted. 0 if that is not known, and for an exception. */
    uint64_t address;
};

struct replay_stack {
    VECTOR(struct replay_frame) frames; /* outermost first */
    size_t exceptions;
};

/* Reuses the memory of `stack`, which starts zeroed. The caller frees its frames. */
void replay_stack_at(struct replay *replay, const struct replay_point *point,
                     struct replay_stack *stack);

/* Takes NULL. */
void stretch_frames_free(struct stretch_frames *frames);

#endif
