#include "image/instruction.h"

#include <Zydis/Zydis.h>

static enum branch_kind branch_of(const ZydisDecodedInstruction *decoded)
{
    bool is_far = decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return is_far ? BRANCH_FAR : BRANCH_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return is_far ? BRANCH_FAR : BRANCH_CALL;
    case ZYDIS_MNEMONIC_RET:
        return is_far ? BRANCH_FAR : BRANCH_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_VMCALL:
        return BRANCH_SYSCALL;
    case ZYDIS_MNEMONIC_SYSRET:
    case ZYDIS_MNEMONIC_SYSEXIT:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UIRET:
        return BRANCH_EXCEPTION_RETURN;
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME:
        return BRANCH_FAR;
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_XEND:
        /* Zydis calls these conditional branches, but they leave no bit in the trace. */
        return BRANCH_NONE;
    default:
        return decoded->meta.category == ZYDIS_CATEGORY_COND_BR ? BRANCH_JUMP : BRANCH_NONE;
    }
}

bool instruction_decode_x86(enum isa isa, struct cursor code, uint64_t address,
                            struct instruction *instruction)
{
    ZydisDecoder decoder;
    if (isa == ISA_X86_64)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    else if (isa == ISA_X86_32)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
    else
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16);

    ZydisDecodedInstruction decoded;
    if (!code.left ||
        ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code.at, code.left, &decoded)))
        return false;

    enum branch_kind branch = branch_of(&decoded);
    bool is_direct = branch != BRANCH_NONE && decoded.raw.imm[0].is_relative;
    *instruction = (struct instruction){
        .size = decoded.length,
        .branch = branch,
        .target_isa = isa,
        .conditional = branch == BRANCH_JUMP && decoded.meta.category == ZYDIS_CATEGORY_COND_BR,
        .indirect = branch != BRANCH_NONE && !is_direct,
    };
    if (is_direct) {
        uint64_t target = address + decoded.length + (uint64_t)decoded.raw.imm[0].value.s;
        instruction->target = isa == ISA_X86_64 ? target : (uint32_t)target;
    }
    return true;
}
