/* What a thread's coming flow shows of the goroutine that it runs: the addresses that it returns to
 * without having made the calls are the top of that goroutine's stack. */
#ifndef RECONSTRUCT_GO_INFERENCE_EVIDENCE_H
#define RECONSTRUCT_GO_INFERENCE_EVIDENCE_H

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

#endif
