/* As much of an instruction as following flow needs: its size, and where it can go. */
#ifndef IMAGE_ISA_INSTRUCTION_H
#define IMAGE_ISA_INSTRUCTION_H

#include "base/cursor.h"

enum isa {
    ISA_X86_16,
    ISA_X86_32,
    ISA_X86_64,
    ISA_A64,
    ISA_A32,
    ISA_THUMB,
};

enum branch_kind {
    BRANCH_NONE,
    BRANCH_JUMP,
    BRANCH_CALL,
    BRANCH_RETURN,
    BRANCH_FAR,     /* x86's far jump, call or return */
    BRANCH_SYSCALL, /* one that the trace shows as a branch, as x86's does */
    BRANCH_EXCEPTION_RETURN,
    BRANCH_WAYPOINT, /* the trace can report it, but flow goes straight on: ISB, or MOV to CR3 */
    BRANCH_VM_ENTRY,
};

enum {
    INSTRUCTION_MAX_SIZE = 15
};

struct instruction {
    uint64_t target; /* of a direct branch */
    uint8_t size;
    uint8_t branch;     /* enum branch_kind */
    uint8_t target_isa; /* enum isa */
    bool conditional, indirect;
};

/* Decodes the start of `code`, which runs at `address`. Returns false if it is no instruction. */
bool instruction_decode_x86(enum isa isa, struct cursor code, uint64_t address,
                            struct instruction *instruction);
bool instruction_decode_arm(enum isa isa, struct cursor code, uint64_t address,
                            struct instruction *instruction);

static inline bool instruction_decode(enum isa isa, struct cursor code, uint64_t address,
                                      struct instruction *instruction)
{
    return isa <= ISA_X86_64 ? instruction_decode_x86(isa, code, address, instruction)
                             : instruction_decode_arm(isa, code, address, instruction);
}

#endif
