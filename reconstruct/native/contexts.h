/* Stacks that are put aside, to go on later: by a switch in the same process, or by fork in a new
 * one. They are bounded, and the oldest give way. Zeroed memory is empty. */
#ifndef RECONSTRUCT_NATIVE_CONTEXTS_H
#define RECONSTRUCT_NATIVE_CONTEXTS_H

#include "base/list.h"
#include "reconstruct/native/returns.h"

/* What a coroutine keeps from one switch to the next. Coroutines share the 64 bits in turn. */
struct identity {
    uint64_t bit;
    uint64_t resumers; /* the bits of those that have switched to it */
    uint64_t last_resumer;
    bool has_gone_back, has_gone_on; /* to its last resumer, and to any other */
};

struct context {
    struct saved_frames stack; /* its last frame is the call that left it */
    struct identity identity;
    uint64_t time;
    uint64_t serial; /* its place among all contexts */
    struct link in_all, in_queue;
};

/* Contexts with the same frames share a queue, so that a search meets each shape once. */
struct contexts {
    struct list all;   /* oldest first */
    struct map groups; /* to lists of queues, the last that was added to first */
    struct map queues; /* by key and shape */
    size_t frame_count;
    uint64_t serial;
};

/* Takes over `stack`, which is not empty, into the group with this key. */
struct context *contexts_add(struct contexts *contexts, struct saved_frames stack, uint64_t time,
                             uint64_t key);
/* Removes a context. The caller frees its frames. */
struct saved_frames contexts_take(struct contexts *contexts, struct context *context);
void contexts_remove(struct contexts *contexts, struct context *context);
void contexts_free(struct contexts *contexts);

struct context_search {
    uint64_t key;
    /* How many of the frames stay open if flow resumes in them; 0 if it cannot. */
    size_t (*depth_in)(const struct context_search *search, const struct frame_list *frames);
    struct identity leaving;
    uint64_t own; /* 0, or the serial of the stack just left: it is taken if no other fits */

    /* The results. */
    struct context *found;   /* the likeliest that fits the coming returns, or NULL */
    struct context *closest; /* that one, or else the one that fits most of them, or NULL */
    size_t depth, misfit;    /* of the closest */
    size_t shapes, fitting;  /* that flow could resume in, and that fit too; without `own` */
};

void contexts_search(const struct contexts *contexts, struct context_search *search,
                     struct coming_returns *returns);
/* The group's last context that was saved by `time` in a call of `function`, or NULL. */
struct context *contexts_find_last(const struct contexts *contexts, uint64_t key, uint32_t function,
                                   uint64_t time);

#endif
