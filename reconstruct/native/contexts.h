/* Stacks that are put aside, to go on later: by swapcontext in the same process, or by fork in a
 * new one. They are bounded, and the oldest give way. Zeroed memory is empty. */
#ifndef RECONSTRUCT_NATIVE_CONTEXTS_H
#define RECONSTRUCT_NATIVE_CONTEXTS_H

#include "base/list.h"
#include "reconstruct/native/returns.h"

struct context {
    struct saved_frames stack; /* its last frame is the call that saved it */
    uint64_t time;
    uint64_t key, subkey;
    struct link in_all, in_group;
};

struct contexts {
    struct list all;   /* oldest first */
    struct map groups; /* to lists, oldest first */
    size_t frame_count;
};

/* Saves the top level of `stack`, which is not empty, in the group with these keys. */
void contexts_add(struct contexts *contexts, const struct call_stack *stack, uint64_t time,
                  uint64_t key, uint64_t subkey);
void contexts_remove(struct contexts *contexts, struct context *context);
void contexts_free(struct contexts *contexts);

/* The group's oldest context that fits what the thread does next, or else its oldest. NULL if it is
 * empty. */
struct context *contexts_find_resumed(const struct contexts *contexts, uint64_t key,
                                      uint64_t subkey, struct coming_returns *returns);
/* The group's last context that was saved by `time`, or NULL. */
struct context *contexts_find_last(const struct contexts *contexts, uint64_t key, uint64_t subkey,
                                   uint64_t time);

#endif
