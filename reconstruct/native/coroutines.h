/* Moves a thread between the stacks of its process. Nothing in a trace names a stack, so a waiting
 * one is known by the place that flow resumes at, and by the returns that follow. */
#ifndef RECONSTRUCT_NATIVE_COROUTINES_H
#define RECONSTRUCT_NATIVE_COROUTINES_H

#include "image/dwarf/landing_pads.h"
#include "reconstruct/native/contexts.h"

struct coroutines {
    struct native_roles *roles;
    struct coming_returns *returns;
    struct contexts waiting; /* by process */
    struct map running;      /* identities, by thread */
    unsigned started;
    bool has_guessed;
};

/* What a stack must be like for an event to resume it. */
enum resumption {
    RESUME_CALL,       /* its last call returns there */
    RESUME_SWAP,       /* that, or its last frame is the function */
    RESUME_ON_TOP,     /* the event enters a function, which will return as its last call does */
    RESUME_YIELD,      /* it left by a jump, and its last setjmp returned there */
    RESUME_ANY_CALL,   /* it has a call of the function, which ran that setjmp if there was one */
    RESUME_UNWINDING,  /* it has a call that the landing pad serves */
    RESUME_ANY_RETURN, /* it has a call that returns there */
    RESUME_SAME_FRAME, /* it has a call of the function that returns, which returns there */
};

struct coroutine_search {
    struct context_search contexts; /* first, so that its callback finds the rest */
    enum resumption resumption;
    const struct flow_event *event;
    unsigned point;                  /* for RESUME_YIELD and RESUME_ANY_CALL */
    const struct landing_pads *pads; /* for RESUME_UNWINDING */
    uint64_t bias;
    struct coroutines *coroutines;
};

/* Saves the thread's stack, and returns it; NULL if the stack is a goroutine's or a task's. */
struct context *coroutines_put_aside(struct coroutines *coroutines,
                                     const struct flow_thread *thread);
/* Returns whether a waiting stack suits `search`. */
bool coroutines_find(struct coroutines *coroutines, const struct flow_thread *thread,
                     struct coroutine_search *search);
/* Ends the thread's frames, and opens those that `search` found, if any. With `saves`, it puts the
 * old ones aside. A choice between unlike stacks, or of none that waited there, is a repair. */
void coroutines_resume(struct coroutines *coroutines, struct flow_thread *thread,
                       const struct coroutine_search *search, bool saves);
void coroutines_release(struct coroutines *coroutines);
/* Replaces a stack with the first `depth` frames of `saved`. */
void coroutines_take_stack(struct ledger *ledger, struct call_stack *stack,
                           const struct saved_frames *saved, size_t depth);

#endif
