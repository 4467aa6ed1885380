#include "image/isa/constants.h"

#include <Zydis/Zydis.h>

enum {
    NO_REGISTER = 31, /* on A64, zero or the stack pointer */
};

static void set(struct constants *constants, unsigned number, uint64_t value, bool is_wide)
{
    constants->values[number] = is_wide ? value : (uint32_t)value;
    constants->known |= 1u << number;
}

/* The general register that an operand is all or part of, or NO_REGISTER. */
static unsigned register_of(const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
        return NO_REGISTER;
    ZydisRegister whole =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? (unsigned)(whole - ZYDIS_REGISTER_RAX)
               : NO_REGISTER;
}

/* Whether the instruction gives its first operand a known value. */
static bool x86_result(const struct constants *constants, const ZydisDecodedInstruction *decoded,
                       const ZydisDecodedOperand *operands, uint64_t address, uint64_t *value)
{
    if (decoded->operand_count_visible != 2 || register_of(operands) == NO_REGISTER ||
        operands->size < 32)
        return false;
    unsigned source = register_of(&operands[1]);
    *value = 0;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA) {
        *value = address + decoded->length + (uint64_t)operands[1].mem.disp.value;
        return address && operands[1].mem.base == ZYDIS_REGISTER_RIP;
    }
    if (decoded->mnemonic != ZYDIS_MNEMONIC_MOV)
        return decoded->mnemonic == ZYDIS_MNEMONIC_XOR && source == register_of(operands);
    if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        *value = operands[1].imm.value.u;
        return true;
    }
    *value = constants->values[source];
    return constants_know(constants, source);
}

static bool run_x86(enum isa isa, struct cursor code, uint64_t address, struct constants *constants)
{
    ZydisDecoder decoder;
    if (isa == ISA_X86_64)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    else
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
    while (code.left) {
        ZydisDecodedInstruction decoded;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.at, code.left, &decoded, operands)))
            return false;
        uint64_t value;
        bool is_known = x86_result(constants, &decoded, operands, address, &value);
        for (size_t i = 0; i < decoded.operand_count; i++)
            if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                constants->known &= ~(1u << register_of(&operands[i]));
        if (is_known)
            set(constants, register_of(operands), value, operands->size == 64);
        cursor_bytes(&code, decoded.length);
        address += address ? decoded.length : 0;
    }
    return true;
}

/* A load or store can write the register in any of its fields. Where a field holds something else,
 * this errs towards not knowing. */
static bool a64_may_write(uint32_t word, unsigned target)
{
    bool is_load_or_store = (word & 0x0a000000) == 0x08000000;
    bool has_plain_offset = (word & 0x3b000000) == 0x39000000;
    bool is_64_byte_load = (word & 0xfffffc00) == 0xf83fd000;
    bool is_exception = word >> 24 == 0xd4;
    return (word & 31) == target || is_64_byte_load || is_exception ||
           (is_load_or_store && !has_plain_offset &&
            ((word >> 5 & 31) == target || (word >> 10 & 31) == target ||
             (word >> 16 & 31) == target));
}

uint64_t a64_run_of_ones(uint32_t word, unsigned width)
{
    unsigned rotation = (word >> 16 & 63) % width, length = (word >> 10 & 63) % width + 1;
    uint64_t ones = UINT64_MAX >> (64 - length);
    uint64_t rotated = rotation ? ones >> rotation | ones << (width - rotation) : ones;
    return rotated & UINT64_MAX >> (64 - width);
}

static bool a64_result(const struct constants *constants, uint32_t word, uint64_t address,
                       uint64_t *value)
{
    unsigned source = word >> 5 & 31, moved = word >> 16 & 31;
    if ((word & 0x7f800000) == 0x52800000) { /* movz */
        *value = (uint64_t)(word >> 5 & 0xffff) << 16 * (word >> 21 & 3);
        return true;
    }
    if ((word & 0xffc003e0) == 0xb24003e0 || (word & 0xffc083e0) == 0x320003e0) { /* orr */
        *value = a64_run_of_ones(word, word >> 31 ? 64 : 32);
        return true;
    }
    if ((word & 0x9f000000) == 0x90000000) { /* adrp */
        int64_t pages = (int32_t)((word >> 5 & 0x7ffff) << 13 | (word >> 29 & 3) << 11) >> 11;
        *value = (address & ~UINT64_C(0xfff)) + (uint64_t)(pages * 4096);
        return address;
    }
    if ((word & 0xffc00000) == 0x91000000) { /* add */
        *value = constants->values[source] + (word >> 10 & 0xfff);
        return constants_know(constants, source);
    }
    *value = constants->values[moved];
    return (word & 0x7fe0ffe0) == 0x2a0003e0 && /* mov */
           (moved == NO_REGISTER || constants_know(constants, moved));
}

static bool run_a64(struct cursor code, uint64_t address, struct constants *constants)
{
    for (; code.left && !code.overrun; address += address ? sizeof(uint32_t) : 0) {
        uint32_t word = cursor_u32(&code);
        uint64_t value;
        bool is_known = a64_result(constants, word, address, &value);
        for (unsigned number = 0; number < NO_REGISTER; number++)
            if (a64_may_write(word, number))
                constants->known &= ~(1u << number);
        if (is_known && (word & 31) != NO_REGISTER)
            set(constants, word & 31, value, word >> 31);
    }
    return !code.overrun;
}

bool constants_after(enum isa isa, struct cursor code, uint64_t address,
                     struct constants *constants)
{
    *constants = (struct constants){0};
    return isa == ISA_A64 ? run_a64(code, address, constants)
                          : run_x86(isa, code, address, constants);
}
