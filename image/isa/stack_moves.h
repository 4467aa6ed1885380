/* Whether the code before a return or an indirect jump gives the stack pointer a new value. It is
 * what longjmp, OCaml's raise and every coroutine library have in common, whatever their names. */
#ifndef IMAGE_ISA_STACK_MOVES_H
#define IMAGE_ISA_STACK_MOVES_H

#include "image/image.h"
#include "image/isa/instruction.h"

enum stack_move {
    STACK_KEPT,
    STACK_LOADED,  /* from something other than the function's own frame */
    STACK_SWAPPED, /* and the old value is saved first */
};

/* `branch` is the link address of the return or jump. The answer does not depend on where flow
 * entered the code before it. It knows x86-64 and A64, and leaves Go's code to Go's model. */
enum stack_move stack_move_before(const struct image *image, enum isa isa, uint64_t branch);

#endif
