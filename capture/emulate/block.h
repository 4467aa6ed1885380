/* A run of instructions that QEMU executes as one, and how it ends. */
#ifndef CAPTURE_EMULATE_BLOCK_H
#define CAPTURE_EMULATE_BLOCK_H

#include "capture/emulate/journal_format.h"
#include "image/image.h"

enum block_end {
    END_NO_BRANCH, /* at a page's edge, or at an instruction that QEMU treats apart */
    END_BARRIER,   /* Arm's ISB, which is traced like a branch to the next instruction */
    END_SYSCALL,
    END_TRAP, /* x86's INT3, after which a signal names the next instruction */
    END_CONDITIONAL,
    END_JUMP,
    END_CALL,
    END_INDIRECT_JUMP,
    END_INDIRECT_CALL,
    END_RETURN,
};

struct block {
    uint64_t start, end;
    uint64_t last;   /* the address of the last instruction */
    uint64_t target; /* of a direct branch */
    enum block_end kind;
    uint64_t starts; /* as in note_define */
};

struct block block_from_note(const struct note_define *note, enum machine machine);

/* The address of one of its instructions. Any number chooses one. */
uint64_t block_instruction(const struct block *block, uint64_t choice);

/* Whether running the whole block can lead to `next`. */
static inline bool block_can_reach(const struct block *block, uint64_t next)
{
    if (block->kind >= END_INDIRECT_JUMP)
        return true;
    if (block->kind >= END_CONDITIONAL && next == block->target)
        return true;
    return block->kind <= END_CONDITIONAL && next == block->end;
}

/* No decoder has the code that leaves a signal handler on arm64, so flow must not arrive there from
 * the kernel. */
static inline bool block_is_trampoline(const struct block *block)
{
    return block->kind == END_SYSCALL && block->start == block->end;
}

#endif
