/* The open frames of one thread, goroutine or task. Opening and closing them logs and counts them.
 *
 * A stack has levels. A level starts where knowledge does: at the recording's start, or after a
 * gap. Its lowest frame was open before then, and each return from it reveals another. The levels
 * below are suspended: a return into one confirms it, and otherwise its frames end where the gap
 * began.
 *
 * Inlined calls are kept apart from `frames`, so that no model meets them. */
#ifndef RECONSTRUCT_STACKS_CALL_STACK_H
#define RECONSTRUCT_STACKS_CALL_STACK_H

#include "reconstruct/stacks/ledger.h"

enum frame_flag {
    FRAME_EXCEPTION = 1, /* not code: the kernel, an interrupt or a fault */
    FRAME_HANDLER = 2,   /* entered from an exception's frame */
    FRAME_PINNED = 4,    /* a model sees its return */
    FRAME_FAULT = 8,
    FRAME_UNSEEN = 16,      /* open since its level began; logged when it closes */
    FRAME_RESTORER = 32,    /* a signal handler returned to it, and it will call sigreturn */
    FRAME_CALLED_BACK = 64, /* entered from outside the traced range */
    FRAME_HAS_WAITED = 128, /* for a model: it has asked for a lock */
    FRAME_RESUMED = 256,    /* flow is back in it, and no call led there */
    FRAME_LANDED = 512,     /* a jump has landed in it since it last called setjmp */
    FRAME_RETPOLINE = 1024, /* its next return is a jump */
    FRAME_JUMPED = 1 << 15, /* it left its stack without saving it, as longjmp does */
    /* A bit for each place in its function at which it has called setjmp. */
    FRAME_JUMP_POINT_COUNT = 6,
    FRAME_FIRST_JUMP_POINT = 1 << 25,
    FRAME_JUMP_POINTS = ((1 << FRAME_JUMP_POINT_COUNT) - 1) * FRAME_FIRST_JUMP_POINT,
    /* The rest belong to call_stack.c. */
    FRAME_REPEATED = 1 << 16,  /* its function is further down the same list */
    FRAME_RECURSIVE = 1 << 17, /* or is in the other list */
    FRAME_SCHEDULER = 1 << 18,
    FRAME_INLINED = 1 << 19,
    FRAME_HAS_CALLERS = 1 << 21,
    FRAME_SPANS_GUESS = 1 << 22,
};

enum {
    /* Searching a deep stack at every mismatch would be quadratic. */
    CALL_STACK_MAX_SEARCH = 65536,
    CALL_STACK_MAX_DEPTH = 1 << 20,
};

struct frame {
    union {
        uint64_t resume; /* where flow goes when it ends; 0 if unknown */
        uint64_t line;   /* of an inlined call */
    };
    uint64_t start;
    union {
        uint64_t position; /* of its ENTER */
        struct {           /* with FRAME_UNSEEN, which has none yet: where it was first seen */
            uint32_t thread;
            int32_t cpu;
        };
    };
    uint64_t functions; /* a bit for each function from here down to the level's base */
    uint32_t function;
    uint32_t last_distinct; /* the nearest frame below that is not repeated, plus one */
    union {
        uint32_t callers; /* the interned stack below it */
        uint32_t host;    /* the index of the frame that an inlined call is part of */
    };
    uint32_t flags;
};

struct frame_list {
    struct frame *items;
    size_t count, capacity;
};

/* A copy of a stack's frames from index `first` up. Zeroed memory is empty. */
struct saved_frames {
    size_t first;
    struct frame_list frames, inlined;
};

struct stack_level {
    size_t base; /* the index of its lowest frame */
    uint64_t gap_start, gap_instructions, start, instructions;
    struct timeline_slot leaves; /* at `gap_start`, for the level below */
    struct timeline_slot enters; /* at `start` */
    struct map counted;          /* by function: its total since `start` */
    struct map counted_before;   /* and between `gap_start` and `start` */
    /* Time with no frame open, in the same two stretches. It is the self time of whichever frame
     * turns out to enclose it. */
    uint64_t unclaimed, unclaimed_before;
    /* In the level below, counting from its base: the first frame that cannot have lasted through
     * this level. SIZE_MAX if all can. */
    size_t first_ended;
    size_t revealed;           /* frames that returns have uncovered */
    uint32_t carried_function; /* of its lowest frame, once that has carried on across a loss */
    bool follows_loss;         /* its gap may have hidden any calls and returns */
    bool follows_missing_code; /* its gap hid only what that code did */
    bool spans_guess;
    bool is_repaired; /* so what lies under its lowest frame may not have enclosed it */
};

/* Start zeroed, but for `track`. With no level, all its frames are known. */
struct call_stack {
    struct frame_list frames, inlined;
    VECTOR(struct stack_level) levels;
    uint32_t track;
    uint32_t labels; /* a goroutine's; no stretch spans a change of them */
    uint64_t instructions;
    struct saved_frames *transaction; /* the top of the stack when an open one began, or NULL */
    bool is_off;                      /* an exception or trace-off came, and no arrival yet */
    bool is_untraced;                 /* the last of those was a trace-off */
    bool has_lost;                    /* some level has followed a loss */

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

/* The list must not be empty. */
static inline struct frame *frame_list_last(const struct frame_list *list)
{
    struct frame *last = vector_last(list);
    if (!last)
        __builtin_unreachable();
    return last;
}

/* NULL if the top level is empty. */
static inline struct frame *call_stack_top(const struct call_stack *stack)
{
    return stack->frames.count > call_stack_base(stack) ? frame_list_last(&stack->frames) : NULL;
}

/* The lowest index that a search of the stack may reach. */
static inline size_t call_stack_search_floor(const struct call_stack *stack)
{
    size_t count = stack->frames.count;
    return count > CALL_STACK_MAX_SEARCH ? count - CALL_STACK_MAX_SEARCH : 0;
}

/* `flags` are enum frame_flag, but none that belongs to call_stack.c. */
void call_stack_push(struct ledger *ledger, struct call_stack *stack, uint32_t function,
                     uint64_t resume, unsigned flags);
void call_stack_pop(struct ledger *ledger, struct call_stack *stack);
/* Closes frames until `depth` are left. Reaching into a suspended level confirms it. */
void call_stack_unwind(struct ledger *ledger, struct call_stack *stack, size_t depth);
/* Closes the frame at `index` and those above it. It was open until now, even if suspended. */
void call_stack_return_from(struct ledger *ledger, struct call_stack *stack, size_t index);
/* The stack resumes on a guess, so the returns to come may not be those of its open calls. */
void call_stack_note_guess(struct ledger *ledger, struct call_stack *stack);
/* Closes everything, and frees the stack's memory. */
void call_stack_finish(struct ledger *ledger, struct call_stack *stack);

/* Makes these, outermost first, the open inlined calls of the top frame. */
void call_stack_set_inlined(struct ledger *ledger, struct call_stack *stack,
                            const struct inlined_call *calls, size_t count);

struct saved_frames call_stack_save(const struct call_stack *stack, size_t first);
/* Opens the saved frames from `first` up to `end`, which count from 0, as FRAME_RESUMED. */
void call_stack_restore(struct ledger *ledger, struct call_stack *stack,
                        const struct saved_frames *saved, size_t first, size_t end);
void saved_frames_free(struct saved_frames *saved);
void call_stack_end_transaction(struct call_stack *stack);

/* Logs and counts a gap, unless the same one is open. */
void call_stack_begin_gap(struct ledger *ledger, struct call_stack *stack, enum gap_cause cause,
                          uint32_t description);
void call_stack_end_gap(struct ledger *ledger, struct call_stack *stack);
/* Ends any open gap, suspends the frames and starts a level. */
void call_stack_begin_level(struct ledger *ledger, struct call_stack *stack);

/* Whether `function` is open in the top level. */
bool call_stack_holds(const struct call_stack *stack, uint32_t function);
/* Adds to the self time of the function that flow is in. */
void call_stack_add_self(struct ledger *ledger, struct call_stack *stack, uint64_t time);
/* Adds time in calls of `function`, which were folded, to its total. */
void call_stack_add_total(struct ledger *ledger, struct call_stack *stack, uint32_t function,
                          uint64_t time);
/* Interns the top level as a stack whose innermost frame is at `address`, or 0 if unknown. */
uint32_t call_stack_intern(struct ledger *ledger, struct call_stack *stack, uint64_t address);

#endif
