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
    /* A panic returns nowhere, but the runtime steps out through the frames one by one. If the
     * slice ends in a recovery: that function, and how many frames lie between it and the last
     * address. */
    uint32_t recoverer;
    size_t recoverer_distance;
};

/* Reads on to the end of the slice. The target of `landing` comes first, unless that is NULL. */
struct evidence evidence_gather(struct go_thread *thread, const struct flow_event *landing);
/* The same for the goroutine that the thread has just taken from a queue. Returns its landing, or
 * NULL if none is in sight. */
const struct flow_event *evidence_foresee(struct go_thread *thread, struct evidence *evidence);

static inline enum site evidence_site(const struct flow_event *event)
{
    return event->kind <= FLOW_BRANCH ? event->detail : SITE_NONE;
}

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

/* If the evidence fits this interned stack, gives it the rest of that stack and returns true. */
bool evidence_continue(struct go_process *process, struct evidence *evidence, uint32_t stack);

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

/* Whether the thread can be about to call `ready`. */
bool evidence_may_wake(struct go_thread *thread);

/* Whether `victim` is about to find its runnext slot empty. */
bool evidence_misses_next(struct go_thread *thread, const struct go_thread *victim);

/* Whether the compare-and-swap on a run queue that `lookahead` has just passed succeeds, so that
 * its thread runs what it took. */
bool evidence_shows_success(struct scheduler *scheduler, struct lookahead lookahead);

/* In a marked binary, for a thread that is waking goroutine `id`: the event at which it soon takes
 * that from its own queue, or NULL. No other thread can then run it first. */
const struct flow_event *evidence_find_own_run(struct go_thread *thread, uint64_t id);

#endif
