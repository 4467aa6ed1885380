/* A runtime model: it knows how some runtime moves a thread between stacks. It watches that
 * runtime's code, switches `thread->stack`, and logs what happens to its goroutines or tasks. */
#ifndef RECONSTRUCT_STACKS_MODEL_H
#define RECONSTRUCT_STACKS_MODEL_H

#include "reconstruct/stacks/threads.h"
#include "reconstruct/stacks/unwind.h"

enum model_verdict {
    MODEL_PASS, /* the builder is to apply the event to `thread->stack` */
    MODEL_DONE,
    MODEL_WAIT, /* it changed nothing, and has called threads_wait */
};

struct runtime_model {
    void *(*create)(struct ledger *ledger, struct threads *threads);
    /* Declares its watches. It runs on any thread, so it may not touch the model's state. */
    void (*declare)(const struct image *image, struct watch_list *list);
    /* Sees pinned events, returns from frames with FRAME_PINNED, and all that are not a call, a
     * return or a jump; but a folded exception, with its arrival, may be missing. The ledger is at
     * the event's time. To raise that time, raise `thread->now` and `ledger->now`. */
    enum model_verdict (*handle)(void *model, struct flow_thread *thread,
                                 const struct flow_event *event);
    /* Finishes its stacks, points each thread back at its own, and frees itself. The ledger is at
     * the timeline's end. */
    void (*finish)(void *model, struct warnings *warnings);
};

/* One serves threads, the other bare-metal cores. */
extern const struct runtime_model go_model, rtos_model;

#endif
