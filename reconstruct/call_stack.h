/* The open frames of one thread, goroutine or task. Opening and closing them logs and counts them.
 *
 * A stack has levels. A level starts where knowledge does: at the recording's start, or after a
 * gap. Its lowest frame was open before then, and each return from it reveals another. The levels
 * below are suspended: a return into one confirms it, and otherwise its frames end where the gap
 * began. */
#ifndef RECONSTRUCT_CALL_STACK_H
#define RECONSTRUCT_CALL_STACK_H

#include "reconstruct/ledger.h"

enum frame_flag {
    FRAME_EXCEPTION = 1, /* not code: the kernel, an interrupt or a fault */
    FRAME_HANDLER = 2,   /* entered from an exception's frame */
    FRAME_PINNED = 4,    /* a model sees its return */
    FRAME_FAULT = 8,
    FRAME_UNSEEN = 16,      /* open since its level began; logged when it closes */
    FRAME_RESTORER = 32,    /* a signal handler returned to it, and it will call sigreturn */
    FRAME_CALLED_BACK = 64, /* entered from outside the traced range */
    FRAME_SUSPENDED = 128,  /* for a model: its stack has stopped with it near the top */
    /* The rest belong to call_stack.c. */
    FRAME_RECURSIVE = 256,
    FRAME_SCHEDULER = 512,
    FRAME_WANTED = 1024,
    FRAME_COUNTED = 2048,
    FRAME_HAS_CALLERS = 4096,
};

struct frame {
    uint64_t resume; /* where flow goes when it ends; 0 if unknown */
    uint64_t start;
    uint64_t position;  /* of its ENTER, or 0 */
    uint64_t functions; /* a bit for each function from here down to the level's base */
    uint32_t function;
    uint32_t last_distinct; /* the nearest frame below that is not recursive, plus one */
    uint32_t callers;       /* the interned stack below it */
    uint16_t flags;
};

struct stack_level {
    size_t base; /* the index of its lowest frame */
    uint64_t gap_start, start, instructions;
    struct timeline_slot leaves; /* at `gap_start`, for the level below */
    struct timeline_slot enters; /* at `start` */
    struct map counted;          /* by function: its total within this level */
};

/* Start zeroed, but for `track`. With no level, all its frames are known. */
struct call_stack {
    VECTOR(struct frame) frames;
    VECTOR(struct stack_level) levels;
    uint32_t track;
    uint64_t instructions;
    size_t transaction_depth; /* where an open transaction began, or 0 */
    bool is_off;              /* an exception or trace-off came, and no arrival yet */

    uint32_t gap; /* the description of the open gap, or 0 */
    uint8_t gap_cause;
    uint64_t gap_start;                    /* of the first in a row of gaps */
    uint64_t last_gap_start, gap_position; /* of the last */
    struct timeline_slot gap_leaves;
};

/* The index of the top level's lowest frame. */
static inline size_t call_stack_base(const struct call_stack *stack)
{
    return stack->levels.count ? vector_last(&stack->levels)->base : 0;
}

/* NULL if the top level is empty. */
static inline struct frame *call_stack_top(const struct call_stack *stack)
{
    return stack->frames.count > call_stack_base(stack) ? vector_last(&stack->frames) : NULL;
}

/* `flags` are enum frame_flag, up to FRAME_CALLED_BACK. */
void call_stack_push(struct ledger *ledger, struct call_stack *stack, uint32_t function,
                     uint64_t resume, unsigned flags);
void call_stack_pop(struct ledger *ledger, struct call_stack *stack);
/* Closes frames until `depth` are left. Reaching into a suspended level confirms it. */
void call_stack_unwind(struct ledger *ledger, struct call_stack *stack, size_t depth);
/* Closes everything, and frees the stack's memory. */
void call_stack_finish(struct ledger *ledger, struct call_stack *stack);

/* Logs and counts a gap, unless the same one is open. */
void call_stack_begin_gap(struct ledger *ledger, struct call_stack *stack, enum gap_cause cause,
                          uint32_t description);
void call_stack_end_gap(struct ledger *ledger, struct call_stack *stack);
/* Ends any open gap, suspends the frames and starts a level. */
void call_stack_begin_level(struct ledger *ledger, struct call_stack *stack);

/* Whether `function` is open in the top level. */
bool call_stack_holds(const struct call_stack *stack, uint32_t function);
/* Adds time in calls of `function`, which were folded, to its total. */
void call_stack_add_total(struct ledger *ledger, struct call_stack *stack, uint32_t function,
                          uint64_t time);
/* Interns the top level as a stack whose innermost frame is at `address`, or 0 if unknown. */
uint32_t call_stack_intern(struct ledger *ledger, struct call_stack *stack, uint64_t address);

#endif
