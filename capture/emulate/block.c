/* This shares nothing with the decoders, so that a mistake in either shows in the tests. */
#include "capture/emulate/block.h"

#include "base/memory.h"

#include <Zydis/Zydis.h>

static enum block_end x86_kind(const ZydisDecodedInstruction *instruction)
{
    bool is_direct = instruction->raw.imm[0].is_relative;
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_INT:
        return END_SYSCALL;
    case ZYDIS_MNEMONIC_INT3:
        return END_TRAP;
    case ZYDIS_MNEMONIC_IRETQ:
        return END_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_JMP:
        return is_direct ? END_JUMP : END_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return is_direct ? END_CALL : END_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ? END_INDIRECT_JUMP
                                                                      : END_RETURN;
    default:
        return is_direct ? END_CONDITIONAL : END_NO_BRANCH;
    }
}

static void classify_x86(struct block *block, const struct note_define *note)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, note->last, note->last_size,
                                                  &instruction)))
        return;
    block->kind = x86_kind(&instruction);
    block->target = block->end + (uint64_t)instruction.raw.imm[0].value.s;
}

static void classify_arm64(struct block *block, const struct note_define *note)
{
    static const struct {
        uint32_t mask, value;
        enum block_end kind;
        unsigned offset_shift, offset_bits;
    } forms[] = {
        {0xfc000000, 0x14000000, END_JUMP, 0, 26},         /* B */
        {0xfc000000, 0x94000000, END_CALL, 0, 26},         /* BL */
        {0xff000000, 0x54000000, END_CONDITIONAL, 5, 19},  /* B.cond */
        {0x7e000000, 0x34000000, END_CONDITIONAL, 5, 19},  /* CBZ, CBNZ */
        {0x7e000000, 0x36000000, END_CONDITIONAL, 5, 14},  /* TBZ, TBNZ */
        {0xfefff000, 0xd61f0000, END_INDIRECT_JUMP, 0, 0}, /* BR, and with authentication */
        {0xfefff000, 0xd63f0000, END_INDIRECT_CALL, 0, 0}, /* BLR */
        {0xfffff000, 0xd65f0000, END_RETURN, 0, 0},        /* RET */
        {0xffe0001f, 0xd4000001, END_SYSCALL, 0, 0},       /* SVC */
        {0xfffff0ff, 0xd50330df, END_BARRIER, 0, 0},       /* ISB */
    };
    uint32_t word;
    memcpy(&word, note->last, sizeof word);
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        if ((word & forms[i].mask) != forms[i].value)
            continue;
        uint64_t range = UINT64_C(1) << forms[i].offset_bits, sign = range / 2;
        uint64_t offset = ((word >> forms[i].offset_shift) % range ^ sign) - sign;
        block->kind = forms[i].kind;
        block->target = block->last + offset * 4;
    }
}

struct block block_from_note(const struct note_define *note, enum machine machine)
{
    struct block block = {.start = note->address, .end = note->address + note->size};
    block.last = block.end - note->last_size;
    block.starts = note->starts;
    /* No decoder has the trampoline's code, so its system call is traced at its first address. */
    if (note->is_trampoline)
        return (struct block){block.start, block.start, block.start, 0, END_SYSCALL, 0};
    if (machine == MACHINE_ARM64)
        classify_arm64(&block, note);
    else
        classify_x86(&block, note);
    return block;
}

uint64_t block_instruction(const struct block *block, uint64_t choice)
{
    uint64_t starts = block->starts;
    bool is_long = block->last - block->start >= 64;
    for (choice %= GREATER((uint64_t)__builtin_popcountll(starts) + is_long, 1); choice; choice--)
        starts &= starts - 1;
    return starts ? block->start + (uint64_t)__builtin_ctzll(starts) : block->last;
}
