/* The branches of A64, A32 and Thumb. This must agree with a trace unit on which instructions take
 * an atom, and knows extensions that capstone 4 does not, so it matches encodings itself. */
#include "base/memory.h"
#include "image/isa/instruction.h"

enum pattern_flag {
    INDIRECT = 1,
    CONDITIONAL = 2, /* on a waypoint: only some trace units report it */
};

/* The first that matches decides. */
struct pattern {
    uint32_t mask, bits;
    uint8_t branch, flags;
};

static const struct pattern a64_patterns[] = {
    {0xfffffc1f, 0xd61f0000, BRANCH_JUMP, INDIRECT},             /* BR */
    {0xfffffc1f, 0xd63f0000, BRANCH_CALL, INDIRECT},             /* BLR */
    {0xfffffc1f, 0xd65f0000, BRANCH_RETURN, INDIRECT},           /* RET */
    {0xfffff81f, 0xd61f081f, BRANCH_JUMP, INDIRECT},             /* BRAAZ */
    {0xfffff81f, 0xd63f081f, BRANCH_CALL, INDIRECT},             /* BLRAAZ */
    {0xfffff800, 0xd71f0800, BRANCH_JUMP, INDIRECT},             /* BRAA */
    {0xfffff800, 0xd73f0800, BRANCH_CALL, INDIRECT},             /* BLRAA */
    {0xfffffbe0, 0xd65f0be0, BRANCH_RETURN, INDIRECT},           /* RETAA, RETAASPPCR */
    {0xffc0001f, 0x5500001f, BRANCH_RETURN, INDIRECT},           /* RETAASPPC */
    {0xffffffff, 0xd69f03e0, BRANCH_EXCEPTION_RETURN, INDIRECT}, /* ERET */
    {0xfffffbff, 0xd69f0bff, BRANCH_EXCEPTION_RETURN, INDIRECT}, /* ERETAA */
    {0xfffff0ff, 0xd50330df, BRANCH_WAYPOINT, 0},                /* ISB */
    {0xffffffe0, 0xd5233060, BRANCH_WAYPOINT, 0},                /* TSTART */
    {0xffffffdf, 0xd503205f, BRANCH_WAYPOINT, CONDITIONAL},      /* WFE, WFI */
    {0xffffffc0, 0xd5031000, BRANCH_WAYPOINT, CONDITIONAL},      /* WFET, WFIT */
};

/* For an instruction that has a condition field. */
static const struct pattern a32_patterns[] = {
    {0x0fffffff, 0x012fff1e, BRANCH_RETURN, INDIRECT},           /* BX LR */
    {0x0ff000f0, 0x01200030, BRANCH_CALL, INDIRECT},             /* BLX Rm */
    {0x0ff000f0, 0x01200010, BRANCH_JUMP, INDIRECT},             /* BX */
    {0x0ff000f0, 0x01200020, BRANCH_JUMP, INDIRECT},             /* BXJ */
    {0x0fffffff, 0x0160006e, BRANCH_EXCEPTION_RETURN, INDIRECT}, /* ERET */
    {0x0e508000, 0x08508000, BRANCH_EXCEPTION_RETURN, INDIRECT}, /* LDM {PC}^ */
    {0x0e1f8000, 0x081d8000, BRANCH_RETURN, INDIRECT},           /* LDM SP, {PC} */
    {0x0e1f8000, 0x081b8000, BRANCH_RETURN, INDIRECT},           /* LDM FP, {PC} */
    {0x0e108000, 0x08108000, BRANCH_JUMP, INDIRECT},             /* LDM {PC} */
    {0x0ffff000, 0x049df000, BRANCH_RETURN, INDIRECT},           /* POP {PC} */
    {0x0e50f000, 0x0410f000, BRANCH_JUMP, INDIRECT},             /* LDR PC, immediate */
    {0x0e50f010, 0x0610f000, BRANCH_JUMP, INDIRECT},             /* LDR PC, register */
    {0x0fffffff, 0x01a0f00e, BRANCH_RETURN, INDIRECT},           /* MOV PC, LR */
    {0x0d800000, 0x01000000, BRANCH_NONE, 0},                    /* comparisons, MSR, hints */
    {0x0e000090, 0x00000090, BRANCH_NONE, 0},                    /* multiplies, exclusives */
    {0x0c10f000, 0x0010f000, BRANCH_EXCEPTION_RETURN, INDIRECT}, /* SUBS PC, MOVS PC */
    {0x0c00f000, 0x0000f000, BRANCH_JUMP, INDIRECT},             /* other arithmetic on PC */
};

/* The first halfword is the high one. */
static const struct pattern thumb_patterns[] = {
    {0xffff0000, 0x47740000, BRANCH_RETURN, INDIRECT},           /* BXNS LR */
    {0xffff0000, 0x47700000, BRANCH_RETURN, INDIRECT},           /* BX LR */
    {0xff800000, 0x47800000, BRANCH_CALL, INDIRECT},             /* BLX Rm */
    {0xff800000, 0x47000000, BRANCH_JUMP, INDIRECT},             /* BX */
    {0xff000000, 0xbd000000, BRANCH_RETURN, INDIRECT},           /* POP {PC} */
    {0xffff0000, 0x46f70000, BRANCH_RETURN, INDIRECT},           /* MOV PC, LR */
    {0xfd870000, 0x44870000, BRANCH_JUMP, INDIRECT},             /* MOV PC, ADD PC */
    {0xfff0ffe0, 0xe8d0f000, BRANCH_JUMP, INDIRECT},             /* TBB, TBH */
    {0xfff0d000, 0xf3c08000, BRANCH_JUMP, INDIRECT},             /* BXJ */
    {0xfff0d000, 0xf3d08000, BRANCH_EXCEPTION_RETURN, INDIRECT}, /* SUBS PC, LR */
    {0xffd00000, 0xe8100000, BRANCH_EXCEPTION_RETURN, INDIRECT}, /* RFEDB */
    {0xffd00000, 0xe9900000, BRANCH_EXCEPTION_RETURN, INDIRECT}, /* RFEIA */
    {0xffff0000, 0xe89f0000, BRANCH_NONE, 0},                    /* CLRM */
    {0xffff8000, 0xe8bd8000, BRANCH_RETURN, INDIRECT},           /* POP.W {PC} */
    {0xfe508000, 0xe8108000, BRANCH_JUMP, INDIRECT},             /* LDM {PC} */
    {0xffffff00, 0xf85dfb00, BRANCH_RETURN, INDIRECT},           /* LDR PC, [SP], #n */
    {0xff70f000, 0xf850f000, BRANCH_JUMP, INDIRECT},             /* LDR PC */
};

static void match(const struct pattern *patterns, size_t count, uint32_t word,
                  struct instruction *instruction)
{
    for (const struct pattern *pattern = patterns; pattern < patterns + count; pattern++) {
        if ((word & pattern->mask) == pattern->bits) {
            instruction->branch = pattern->branch;
            instruction->indirect = pattern->flags & INDIRECT;
            instruction->conditional = pattern->flags & CONDITIONAL;
            return;
        }
    }
}

static uint32_t field(uint32_t word, unsigned low, unsigned width)
{
    return word >> low & ((1U << width) - 1);
}

static uint64_t extend_sign(uint32_t value, unsigned width)
{
    uint64_t sign = UINT64_C(1) << (width - 1);
    return (value ^ sign) - sign;
}

static void set_direct(struct instruction *instruction, bool links, bool conditional,
                       uint64_t target)
{
    instruction->branch = links ? BRANCH_CALL : BRANCH_JUMP;
    instruction->conditional = conditional;
    instruction->target = target;
}

static void decode_a64(uint32_t word, uint64_t address, struct instruction *instruction)
{
    if ((word & 0x1c000000) != 0x14000000)
        return;
    if ((word & 0x7c000000) == 0x14000000) /* B, BL */
        set_direct(instruction, word >> 31, false,
                   address + extend_sign(field(word, 0, 26), 26) * 4);
    else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* B.cc, CBZ */
        set_direct(instruction, false, true, address + extend_sign(field(word, 5, 19), 19) * 4);
    else if ((word & 0x7e000000) == 0x36000000) /* TBZ */
        set_direct(instruction, false, true, address + extend_sign(field(word, 5, 14), 14) * 4);
    else if ((word & 0x7e000000) == 0x74000000) /* CB<cc> */
        set_direct(instruction, false, true, address + extend_sign(field(word, 5, 9), 9) * 4);
    else
        match(a64_patterns, COUNT_OF(a64_patterns), word, instruction);
}

static void decode_a32(uint32_t word, uint64_t address, struct instruction *instruction)
{
    unsigned condition = word >> 28, link = field(word, 24, 1);
    uint64_t target = address + 8 + extend_sign(field(word, 0, 24), 24) * 4;
    bool is_direct = (word & 0x0e000000) == 0x0a000000;
    if (condition == 15 && is_direct) { /* BLX */
        set_direct(instruction, true, false, target + (link ? 2 : 0));
        instruction->target_isa = ISA_THUMB;
    } else if (is_direct) {
        set_direct(instruction, link, condition != 14, target);
    } else if (condition != 15) {
        match(a32_patterns, COUNT_OF(a32_patterns), word, instruction);
        instruction->conditional = instruction->branch != BRANCH_NONE && condition != 14;
    } else if ((word & 0xfe500000) == 0xf8100000) { /* RFE */
        instruction->branch = BRANCH_EXCEPTION_RETURN;
        instruction->indirect = true;
    }
}

/* B.W, BL and BLX. */
static void decode_thumb_far(uint32_t word, uint64_t base, struct instruction *instruction)
{
    uint32_t sign = field(word, 26, 1);
    uint32_t offset = sign << 24 | (field(word, 13, 1) == sign) << 23 |
                      (field(word, 11, 1) == sign) << 22 | field(word, 16, 10) << 12 |
                      field(word, 0, 11) << 1;
    if (!field(word, 12, 1)) {
        base &= ~UINT64_C(3);
        instruction->target_isa = ISA_A32;
    }
    set_direct(instruction, field(word, 14, 1), false, base + extend_sign(offset, 25));
}

/* Armv8.1-M's WLS and LE. */
static void decode_thumb_loop(uint32_t word, uint64_t base, struct instruction *instruction)
{
    uint32_t offset = field(word, 1, 10) << 2 | field(word, 11, 1) << 1;
    bool is_end = (word & 0x004f0000) == 0x000f0000;
    set_direct(instruction, false, true, is_end ? base - offset : base + offset);
}

static void decode_thumb(uint32_t word, uint64_t address, struct instruction *instruction)
{
    uint64_t base = address + 4;
    if (word >> 28 == 0xd && field(word, 25, 3) != 7) {
        set_direct(instruction, false, true, base + extend_sign(field(word, 16, 8), 8) * 2);
    } else if ((word & 0xf8000000) == 0xe0000000) {
        set_direct(instruction, false, false, base + extend_sign(field(word, 16, 11), 11) * 2);
    } else if ((word & 0xf5000000) == 0xb1000000) { /* CBZ */
        set_direct(instruction, false, true,
                   base + (field(word, 25, 1) << 6 | field(word, 19, 5) << 1));
    } else if ((word & 0xf800d000) == 0xf0008000 && field(word, 23, 3) != 7) {
        uint32_t offset = field(word, 26, 1) << 20 | field(word, 11, 1) << 19 |
                          field(word, 13, 1) << 18 | field(word, 16, 6) << 12 |
                          field(word, 0, 11) << 1;
        set_direct(instruction, false, true, base + extend_sign(offset, 21));
    } else if ((word & 0xf8009000) == 0xf0009000 || (word & 0xf800d001) == 0xf000c000) {
        decode_thumb_far(word, base, instruction);
    } else if ((word & 0xff80f001) == 0xf000c001) {
        decode_thumb_loop(word, base, instruction);
    } else {
        match(thumb_patterns, COUNT_OF(thumb_patterns), word, instruction);
    }
}

/* In A32 and Thumb only branches are told apart, and a branch in an IT block is not marked as
 * conditional. */
bool instruction_decode_arm(enum isa isa, struct cursor code, uint64_t address,
                            struct instruction *instruction)
{
    *instruction = (struct instruction){.size = 4, .target_isa = isa};
    if (isa == ISA_THUMB) {
        uint32_t word = (uint32_t)cursor_u16(&code) << 16;
        if (word >= 0xe8000000)
            word |= cursor_u16(&code);
        else
            instruction->size = 2;
        decode_thumb(word, address, instruction);
    } else if (isa == ISA_A32) {
        decode_a32(cursor_u32(&code), address, instruction);
    } else {
        decode_a64(cursor_u32(&code), address, instruction);
    }
    if (isa != ISA_A64)
        instruction->target &= UINT32_MAX;
    return !code.overrun;
}
