/* Threads' clocks may disagree, so states and sequence numbers say when an event's turn has come.
 */
#ifndef DECODE_GOTRACE_ORDER_H
#define DECODE_GOTRACE_ORDER_H

#include "base/map.h"
#include "decode/gotrace/event.h"

struct gotrace_thread {
    uint64_t id, proc, goroutine;
};

/* Zeroed memory is the start of a trace. */
struct gotrace_order {
    uint64_t generation; /* the caller counts them */
    struct map threads, goroutines, procs;
    bool knows_cycle;
    uint64_t cycle; /* the GC's sequence number */
};

enum order_verdict {
    ORDER_TAKEN,
    ORDER_TOO_EARLY, /* another thread's event must come first */
    ORDER_IMPOSSIBLE,
};

/* Lives as long as `order`. */
struct gotrace_thread *gotrace_order_thread(struct gotrace_order *order, uint64_t id);
/* Applies the thread's next event, and fills in its thread, P and goroutine. */
enum order_verdict gotrace_order_take(struct gotrace_order *order, struct gotrace_thread *thread,
                                      struct gotrace_event *event);
void gotrace_order_free(struct gotrace_order *order);

#endif
