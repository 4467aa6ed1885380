/* Zydis decodes what it knows. Instructions newer than its release 4.0 are measured here, by the
 * rules of their encodings: FRED, APX, and the later vector extensions. */
#include "base/memory.h"
#include "image/isa/instruction.h"

#include <Zydis/Zydis.h>

enum {
    ESCAPE = 0x0f,
    EVEX = 0x62,
    VEX3 = 0xc4,
    REX2 = 0xd5,
};

/* FRED's ERETS and ERETU are CLAC with a prefix, which Zydis can ignore. */
static bool is_event_return(const ZydisDecodedInstruction *decoded)
{
    for (size_t i = 0; i < decoded->raw.prefix_count; i++)
        if ((decoded->raw.prefixes[i].value & 0xfe) == 0xf2)
            return true;
    return false;
}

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
        return BRANCH_VM_ENTRY;
    case ZYDIS_MNEMONIC_CLAC:
        return is_event_return(decoded) ? BRANCH_EXCEPTION_RETURN : BRANCH_NONE;
    case ZYDIS_MNEMONIC_MOV: {
        bool sets_cr3 = decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && decoded->opcode == 0x22 &&
                        decoded->raw.modrm.reg == 3;
        return sets_cr3 ? BRANCH_WAYPOINT : BRANCH_NONE;
    }
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_XEND:
        /* Zydis calls these conditional branches, but they leave no bit in the trace. */
        return BRANCH_NONE;
    default:
        return decoded->meta.category == ZYDIS_CATEGORY_COND_BR ? BRANCH_JUMP : BRANCH_NONE;
    }
}

static bool decode_known(enum isa isa, struct cursor code, uint64_t address,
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
    bool is_direct =
        branch == BRANCH_WAYPOINT || (branch != BRANCH_NONE && decoded.raw.imm[0].is_relative);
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

static bool is_prefix(uint8_t byte)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
                                       0x66, 0x67, 0xf0, 0xf2, 0xf3};
    return memchr(prefixes, byte, sizeof prefixes);
}

/* Passes a ModRM byte, with its SIB byte and displacement, and returns it. */
static uint8_t skip_operand(struct cursor *code)
{
    uint8_t modrm = cursor_u8(code);
    unsigned mode = modrm >> 6, base = modrm & 7;
    if (mode != 3 && base == 4)
        base = cursor_u8(code) & 7;
    cursor_bytes(code, mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
    return modrm;
}

/* EVEX's map 4 holds APX's forms of the integer instructions. `wide` is 2 or 4, by operand size. */
static size_t integer_immediate_size(uint8_t opcode, uint8_t modrm, size_t wide)
{
    static const uint8_t narrow_opcodes[] = {0x24, 0x2c, 0x6b, 0x80, 0x83, 0xc0, 0xc1};
    bool is_test = (modrm >> 3 & 7) < 2;
    if (opcode == 0x69 || opcode == 0x81 || (opcode == 0xf7 && is_test))
        return wide;
    return memchr(narrow_opcodes, opcode, sizeof narrow_opcodes) || (opcode == 0xf6 && is_test);
}

/* Passes what follows the first byte of a VEX or EVEX prefix. None of these is a branch. */
static bool skip_vector(struct cursor *code, bool is_evex)
{
    static const uint8_t map_1_immediates[] = {0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6};
    unsigned map = cursor_u8(code) & (is_evex ? 7 : 31);
    bool is_16_bit = (cursor_u8(code) & 0x83) == 1;
    cursor_bytes(code, is_evex);
    uint8_t opcode = cursor_u8(code), modrm = skip_operand(code);
    if (map == 1)
        cursor_bytes(code, memchr(map_1_immediates, opcode, sizeof map_1_immediates) != NULL);
    else if (map == 4)
        cursor_bytes(code, integer_immediate_size(opcode, modrm, is_16_bit ? 2 : 4));
    else
        cursor_bytes(code, map == 3 ? 1 : map == 7 ? 4 : 0);
    return map >= 1 && map <= 7;
}

/* Passes what follows a 0F in the three groups that still grow. None has an immediate. */
static bool skip_escaped(struct cursor *code, bool has_repeat, struct instruction *instruction)
{
    uint8_t opcode = cursor_u8(code);
    cursor_bytes(code, opcode == 0x38);
    if (skip_operand(code) == 0xca && opcode == 1 && has_repeat) {
        instruction->branch = BRANCH_EXCEPTION_RETURN;
        instruction->indirect = true;
    }
    return opcode <= 1 || opcode == 0x38;
}

/* REX2 adds registers, and stands for a 0F. So its instruction is as long as the one with a REX,
 * and branches alike. JMPABS is new: the trace gives its target, as for an indirect jump. */
static bool skip_rex2(struct cursor prefixes, struct cursor *code, struct instruction *instruction)
{
    uint8_t payload = cursor_u8(code), plain[2 * INSTRUCTION_MAX_SIZE];
    if (!code->left)
        return false;
    if (!(payload & 0x88) && *code->at == 0xa1) {
        instruction->branch = BRANCH_JUMP;
        instruction->indirect = true;
        return cursor_bytes(code, 1 + sizeof(uint64_t));
    }
    size_t head = prefixes.left;
    memcpy(plain, prefixes.at, head);
    plain[head++] = 0x40 | (payload & 15);
    if (payload & 0x80)
        plain[head++] = ESCAPE;
    memcpy(plain + head, code->at, code->left);
    if (!instruction_decode_x86(ISA_X86_64, cursor_of(plain, head + code->left), 0, instruction))
        return false;
    cursor_bytes(code, instruction->size - head);
    /* No relative branch takes a REX2. */
    return instruction->indirect || instruction->branch == BRANCH_NONE ||
           instruction->branch == BRANCH_WAYPOINT;
}

static bool decode_newer(struct cursor code, uint64_t address, struct instruction *instruction)
{
    const uint8_t *start = code.at;
    code.left = LESSER(code.left, INSTRUCTION_MAX_SIZE);
    bool has_repeat = false, is_good = false;
    while (code.left && is_prefix(*code.at))
        has_repeat |= cursor_u8(&code) >= 0xf2;
    struct cursor prefixes = cursor_of(start, (size_t)(code.at - start));
    uint8_t first = cursor_u8(&code);
    *instruction = (struct instruction){.target_isa = ISA_X86_64};
    if (first == REX2)
        is_good = skip_rex2(prefixes, &code, instruction);
    else if (first == EVEX || first == VEX3)
        is_good = skip_vector(&code, first == EVEX);
    else if (first == ESCAPE || (first >> 4 == 4 && cursor_u8(&code) == ESCAPE))
        is_good = skip_escaped(&code, has_repeat, instruction);
    if (!is_good || code.overrun)
        return false;
    instruction->size = (uint8_t)(code.at - start);
    instruction->target = instruction->branch == BRANCH_WAYPOINT ? address + instruction->size : 0;
    return true;
}

bool instruction_decode_x86(enum isa isa, struct cursor code, uint64_t address,
                            struct instruction *instruction)
{
    return decode_known(isa, code, address, instruction) ||
           (isa == ISA_X86_64 && code.left && decode_newer(code, address, instruction));
}
