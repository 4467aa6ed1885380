/* What a thread's coming flow shows of the goroutine that it runs: the addresses that it returns to
 * without having made the calls are the top of that goroutine's stack. */
#ifndef RECONSTRUCT_GO_EVIDENCE_H
#define RECONSTRUCT_GO_EVIDENCE_H

#include "reconstruct/go/scheduler.h"

/* Valid until evidence is next gathered. */
struct evidence {
    const uint64_t *addresses; /* innermost first */
    size_t count;
    const uint32_t *functions; /* that hold them */
};

/* Reads on to the end of the slice. The target of `landing` comes first, unless that is NULL. */
struct evidence evidence_gather(struct go_thread *thread, const struct flow_event *landing);

enum fit {
    FIT_NONE,
    FIT_PARTLY, /* as far as the stack is known */
    FIT_FULLY,
};

struct agreement {
    enum fit fit;
    size_t frames; /* that agree, from the top */
};

struct agreement evidence_compare_at(const struct evidence *evidence,
                                     const struct call_stack *stack, size_t depth);

static inline struct agreement evidence_compare(const struct evidence *evidence,
                                                const struct call_stack *stack)
{
    return evidence_compare_at(evidence, stack, stack->frames.count);
}

/* Where evidence that does not fit a stack's top meets that stack further down. */
struct junction {
    size_t depth;  /* frames of the stack that hold; 0 if they never meet */
    size_t frames; /* of the evidence that are among those */
};

struct junction evidence_find_junction(const struct evidence *evidence,
                                       const struct call_stack *stack);

/* Whether the evidence returns into the stack's own code, below the runtime's, at any depth. */
bool evidence_reaches(struct scheduler *scheduler, const struct evidence *evidence,
                      const struct call_stack *stack);

/* Whether a thread whose past is unknown is running a goroutine. `function` is where it is. */
bool evidence_shows_goroutine(struct go_thread *thread, uint32_t function, uint64_t *anchor);

/* Whether `victim` is about to find its runnext slot empty. */
bool evidence_misses_next(struct go_thread *thread, const struct go_thread *victim);

/* Whether at least `count` of those in its ring now are taken by others before it runs dry. */
bool evidence_misses_ring(struct go_thread *thread, const struct go_thread *victim, size_t count);
/* Whether the present compare-and-swap on a run queue succeeds, so that the thread runs what it
 * took. */
bool evidence_shows_success(struct go_thread *thread);

/* In a marked binary, for a thread that is waking goroutine `id`: the event at which it soon takes
 * that from its own queue, or NULL. No other thread can then run it first. */
const struct flow_event *evidence_find_own_run(struct go_thread *thread, uint64_t id);

#endif
