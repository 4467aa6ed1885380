#include "image/isa/syscall_sites.h"

#include "base/memory.h"
#include "image/isa/syscalls.h"

#include <Zydis/Zydis.h>

enum {
    NO_REGISTER = 16
};

/* The low halves of x86's general registers, in the order of their encoding. */
struct constants {
    uint32_t values[NO_REGISTER + 1];
    uint32_t known; /* a bit for each */
};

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
                       const ZydisDecodedOperand *operands, uint32_t *value)
{
    if (decoded->operand_count_visible != 2 || register_of(operands) == NO_REGISTER ||
        operands->size < 32)
        return false;
    unsigned source = register_of(&operands[1]);
    *value = 0;
    if (decoded->mnemonic != ZYDIS_MNEMONIC_MOV)
        return decoded->mnemonic == ZYDIS_MNEMONIC_XOR && source == register_of(operands);
    if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        *value = (uint32_t)operands[1].imm.value.u;
        return true;
    }
    *value = constants->values[source];
    return constants->known >> source & 1;
}

static void x86_run(struct constants *constants, const ZydisDecodedInstruction *decoded,
                    const ZydisDecodedOperand *operands)
{
    uint32_t value;
    bool is_known = x86_result(constants, decoded, operands, &value);
    for (size_t i = 0; i < decoded->operand_count; i++)
        if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            constants->known &= ~(1u << register_of(&operands[i]));
    if (is_known) {
        constants->values[register_of(operands)] = value;
        constants->known |= 1u << register_of(operands);
    }
}

/* `int $0x80` has 32-bit numbers even in a 64-bit program. */
static enum machine x86_abi(enum isa isa, struct cursor call)
{
    enum {
        SYSCALL = 0x050f,
        SYSENTER = 0x340f,
        INT_0X80 = 0x80cd
    };
    uint16_t bytes = cursor_u16(&call);
    if (bytes == SYSCALL && isa == ISA_X86_64)
        return MACHINE_X86_64;
    return bytes == INT_0X80 || bytes == SYSENTER || bytes == SYSCALL ? MACHINE_X86
                                                                      : MACHINE_UNKNOWN;
}

static bool read_x86(enum isa isa, struct cursor code, enum machine *abi, uint32_t *number)
{
    enum {
        CALL_SIZE = 2
    };
    ZydisDecoder decoder;
    if (isa == ISA_X86_64)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    else
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
    struct constants constants = {0};
    while (code.left > CALL_SIZE) {
        ZydisDecodedInstruction decoded;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.at, code.left, &decoded, operands)))
            return false;
        x86_run(&constants, &decoded, operands);
        cursor_bytes(&code, decoded.length);
    }
    *abi = x86_abi(isa, code);
    *number = constants.values[0];
    return *abi != MACHINE_UNKNOWN && constants.known & 1;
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

static bool read_a64(struct cursor code, uint32_t *number)
{
    const uint32_t svc_0 = 0xd4000001, movz_x8 = 0x52800008;
    bool is_known = false;
    while (code.left > sizeof(uint32_t)) {
        uint32_t word = cursor_u32(&code);
        if (a64_may_write(word, 8)) {
            is_known = (word & 0x7fe0001f) == movz_x8;
            *number = word >> 5 & 0xffff;
        }
    }
    return is_known && cursor_u32(&code) == svc_0;
}

/* 32-bit Arm has too many ways to write r7, so the load must come just before the call. */
static bool read_a32(struct cursor code, uint32_t *number)
{
    const uint32_t svc_0 = 0xef000000, mov_r7 = 0xe3a07000, movw_r7 = 0xe3007000;
    cursor_bytes(&code, code.left - 2 * sizeof(uint32_t));
    uint32_t load = cursor_u32(&code);
    *number = load & 0xfff;
    return cursor_u32(&code) == svc_0 && ((load & ~0xffu) == mov_r7 || (load & ~0xfffu) == movw_r7);
}

static bool read_thumb(struct cursor code, uint32_t *number)
{
    const uint32_t svc_0 = 0xdf00, movs_r7 = 0x2700, mov_w_r7 = 0xf04f0700, movw_r7 = 0xf2400700;
    uint32_t load = 0;
    while (code.left > sizeof(uint16_t)) {
        load = cursor_u16(&code);
        bool is_if_then = load >> 8 == 0xbf && load & 15, is_wide = load >= 0xe800;
        if (is_if_then)
            return false;
        if (is_wide)
            load = load << 16 | cursor_u16(&code);
    }
    *number = (load & 0xff) | (load >> 16 ? load >> 4 & 0x700 : 0);
    return cursor_u16(&code) == svc_0 &&
           ((load & ~0xffu) == movs_r7 || (load & ~0xffu) == mov_w_r7 ||
            (load & ~0x70ffu) == movw_r7);
}

bool syscall_site_read(enum isa isa, struct cursor code, enum machine *abi, uint32_t *number)
{
    *abi = isa == ISA_A64 ? MACHINE_ARM64 : MACHINE_ARM;
    switch (isa) {
    case ISA_X86_32:
    case ISA_X86_64:
        return read_x86(isa, code, abi, number);
    case ISA_A64:
        return read_a64(code, number);
    case ISA_A32:
        return read_a32(code, number);
    case ISA_THUMB:
        return read_thumb(code, number);
    default:
        return false;
    }
}

uint32_t syscall_function(struct functions *functions, const char *name)
{
    char *text = xasprintf("[syscall]%s%s", name ? " " : "", name ? name : "");
    uint32_t function = functions_of_name(functions, text);
    free(text);
    return function;
}

uint32_t syscall_site_function(struct functions *functions, enum isa isa, struct cursor code)
{
    enum machine abi;
    uint32_t number;
    if (!syscall_site_read(isa, code, &abi, &number))
        return syscall_function(functions, NULL);
    return syscall_function(functions, syscall_name_in(abi, (int32_t)number).text);
}
