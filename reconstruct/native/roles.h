/* The code that moves a stack by other means than call and return: C's and C++'s functions by name,
 * and any other by its instructions. */
#ifndef RECONSTRUCT_NATIVE_ROLES_H
#define RECONSTRUCT_NATIVE_ROLES_H

#include "decode/watch.h"
#include "image/isa/stack_moves.h"
#include "reconstruct/stacks/call_stack.h"

enum native_role {
    NATIVE_PLAIN = 1,
    NATIVE_LONG_JUMP,
    /* Calls of the rest are pinned. */
    NATIVE_SET_JUMP,
    NATIVE_UNWINDER,
    NATIVE_FORK,
    NATIVE_SWAP_CONTEXT,
    NATIVE_SET_CONTEXT,
};

struct native_roles {
    struct ledger *ledger;
    VECTOR(uint8_t) by_function; /* 0 until asked for */
    struct map moves;            /* plus one, by image and address */
};

void native_roles_declare(const struct image *image, struct watch_list *list);
enum native_role native_role_of(struct native_roles *roles, uint32_t function);
/* How many frames at the top belong to a call of longjmp. */
size_t native_long_jump_frames(struct native_roles *roles, const struct frame_list *frames);
/* What the code before a return or an indirect jump does to the stack pointer. */
enum stack_move native_stack_move(struct native_roles *roles, const struct flow_event *event);
void native_roles_release(struct native_roles *roles);

#endif
