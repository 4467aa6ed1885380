/* Reads ahead what a process's threads will do to the rings of their run queues, in order of time.
 */
#ifndef RECONSTRUCT_GO_INFERENCE_RING_MOVES_H
#define RECONSTRUCT_GO_INFERENCE_RING_MOVES_H

#include "reconstruct/go/scheduler.h"

enum {
    RING_MOVES_MAX_THREADS = 16
};

struct ring_move {
    enum {
        RING_PUT,
        RING_GET,
        RING_STEAL, /* from any other; it keeps all but one in its own */
        RING_EMPTY, /* it has found nothing in its own */
    } kind;
    size_t thread; /* an index into `threads` */
    uint16_t count;
};

struct ring_moves {
    bool is_open;
    size_t thread_count;
    const struct go_thread *threads[RING_MOVES_MAX_THREADS];
    struct ring_reader {
        struct lookahead lookahead;
        const struct flow_event *next; /* NULL at its end */
        size_t copied, batch;
        bool has_fetched;
    } readers[RING_MOVES_MAX_THREADS];
};

/* `thread` comes first, from after its present event; then those with the most to do with rings. */
void ring_moves_begin(struct ring_moves *moves, const struct go_thread *thread);
/* Returns false when it has read far enough. */
bool ring_moves_next(struct ring_moves *moves, struct ring_move *move);

#endif
