/* Finds the call that a jump such as longjmp's lands in, where its function is open several times.
 *
 * 1. If setjmp has returned to the landing, only the calls that ran that setjmp can be meant.
 * 2. Otherwise, the unwind table may show a call with a handler pushed on its frame, as OCaml's
 *    `try` leaves one. The innermost such call is the answer.
 * 3. A call that makes the jump itself is passing an exception on, and comes last.
 * 4. If each coming jump would land one call deeper, and no returns bear that out, they are a loop
 *    of jumps to one outer call.
 * 5. The answer is the innermost call that the coming returns fit. */
#ifndef RECONSTRUCT_NATIVE_JUMPS_H
#define RECONSTRUCT_NATIVE_JUMPS_H

#include "reconstruct/native/returns.h"

struct jumps {
    struct native_roles *roles;
    struct coming_returns *returns;
    struct preview preview;
    struct map points;       /* flags, by image and address */
    struct map point_counts; /* by function */
    struct map tables;       /* of CFI, by image */
    struct map verdicts;     /* of step 4, by thread and landing */
};

void jumps_init(struct jumps *jumps, struct threads *threads, struct native_roles *roles,
                struct coming_returns *returns);
void jumps_release(struct jumps *jumps);

/* The top frame is a call of setjmp. Flags its caller with one of FRAME_JUMP_POINTS. */
void jumps_set_point(struct jumps *jumps, struct call_stack *stack);
/* The flag of the calls that a jump to `address` can land in; 0 if no setjmp returned there. */
unsigned jumps_point_at(struct jumps *jumps, uint64_t address);
/* Whether the top of the stack has run setjmp and then longjmp, as a coroutine does to yield, in a
 * frame above `floor`. */
bool jumps_is_yielding(struct jumps *jumps, const struct call_stack *stack, size_t floor);
/* The depth of the call that the thread's present event lands in, or 0 if it is none of them. */
size_t jumps_choose_call(struct jumps *jumps, const struct flow_thread *thread,
                         const struct flow_event *event, enum stack_move move);

#endif
