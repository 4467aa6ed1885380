/* The stubs use X9, X16, X17 and the flags. Go expects none of them to survive a call, and the
 * functions behind the stubs take no arguments in them. */
#include "capture/mark/machine.h"

enum {
    SCRATCH = 9,
    ID = 16,
    SLOT = 17,
    ZERO_OR_SP = 31,
};

enum {
    INSTRUCTION_SIZE = 4,
    TABLE_SIZE = INSTRUCTION_SIZE * MARKING_TABLE_SLOTS,
    DISTANCE_MASK = 0x03ffffff,
};

static bool is_branch(uint32_t word)
{
    return (word & 0x7c000000) == 0x14000000; /* b, bl */
}

static uint64_t target_of(uint32_t word, uint64_t address)
{
    return address + (uint64_t)((int64_t)((uint64_t)word << 38) >> 36);
}

/* Go's assembler loads many small numbers with `orr`, whose operand is a rotated run of ones. */
static uint64_t run_of_ones(uint32_t word, unsigned width)
{
    unsigned rotation = (word >> 16 & 63) % width, length = (word >> 10 & 63) % width + 1;
    uint64_t ones = UINT64_MAX >> (64 - length);
    uint64_t rotated = rotation ? ones >> rotation | ones << (width - rotation) : ones;
    return rotated & UINT64_MAX >> (64 - width);
}

static bool decode(struct cursor code, uint64_t address, struct step *step)
{
    uint32_t word = cursor_u32(&code);
    *step = (struct step){
        .address = address, .size = INSTRUCTION_SIZE, .data = word & 31, .base = word >> 5 & 31};
    if (is_branch(word)) {
        step->kind = word >> 31 ? STEP_CALL : STEP_JUMP;
        step->value = target_of(word, address);
    } else if ((word & 0xff800000) == 0xf9000000) { /* ldr, str */
        step->kind = word & 1 << 22 ? STEP_LOAD : STEP_STORE;
        step->value = (uint64_t)(word >> 10 & 0xfff) * 8;
    } else if ((word & 0x7fe00000) == 0x52800000) { /* movz */
        step->kind = STEP_CONSTANT;
        step->value = word >> 5 & 0xffff;
    } else if ((word & 0xffc003e0) == 0xb24003e0 || (word & 0xffc083e0) == 0x320003e0) { /* orr */
        step->kind = STEP_CONSTANT;
        step->value = run_of_ones(word, word >> 31 ? 64 : 32);
    }
    return !code.overrun;
}

static bool may_branch_to(const uint8_t *bytes, uint64_t address, uint64_t target)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return is_branch(word) && target_of(word, address) == target;
}

static uint32_t distance_of(uint64_t address, uint64_t target)
{
    return (uint32_t)((target - address) / INSTRUCTION_SIZE) & DISTANCE_MASK;
}

static void retarget(uint8_t *bytes, uint64_t address, uint64_t target)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    word = (word & ~(uint32_t)DISTANCE_MASK) | distance_of(address, target);
    memcpy(bytes, &word, sizeof word);
}

/* Most instructions have their destination and first source in the same place. */
static void emit(struct assembly *assembly, uint32_t opcode, uint32_t to, uint32_t from)
{
    buffer_u32(&assembly->code, opcode | from << 5 | to);
}

static void write_slot(struct assembly *assembly, uint64_t target)
{
    emit(assembly, 0x14000000 | distance_of(assembly_here(assembly), target), 0, 0); /* b */
}

enum {
    FIELD_INSTRUCTIONS = 4,
    SPELLING_INSTRUCTIONS = 8,
};

/* Points SLOT at slot SCRATCH of `table`. */
static void emit_look_up(struct assembly *assembly, uint64_t table)
{
    uint32_t distance = distance_of(assembly_here(assembly), table) & 0x7ffff;
    emit(assembly, 0x10000000 | distance << 5, SLOT, 0);    /* adr slot, table */
    emit(assembly, 0x8b000800 | SCRATCH << 16, SLOT, SLOT); /* add slot, scratch, lsl 2 */
}

/* Jumps to the slot in `table` of the byte at `offset` from register `g`. */
static void emit_field(struct assembly *assembly, uint8_t g, uint64_t offset, uint64_t table)
{
    emit(assembly, 0x39400000 | (uint32_t)offset << 10, SCRATCH, g); /* ldrb */
    emit_look_up(assembly, table);
    emit(assembly, 0xd61f0000, 0, SLOT); /* br slot */
}

/* Shifts a byte out of ID, and jumps to its slot in `table`, or in the next if it is the last. */
static void emit_spelling(struct assembly *assembly, uint64_t table)
{
    emit(assembly, 0x92401c00, SCRATCH, ID); /* and scratch, id, 0xff */
    emit_look_up(assembly, table);
    emit(assembly, 0x91000000 | TABLE_SIZE << 10, SCRATCH, SLOT); /* add scratch, slot, size */
    emit(assembly, 0xd348fc00, ID, ID);                           /* lsr id, id, 8 */
    emit(assembly, 0xf1000000, ZERO_OR_SP, ID);                   /* cmp id, 0 */
    emit(assembly, 0x9a800000 | SLOT << 16, SLOT, SCRATCH);       /* csel slot, scratch, slot, eq */
    emit(assembly, 0xd61f0000, 0, SLOT);                          /* br slot */
}

static uint64_t write_stub(struct assembly *assembly, const struct stub_plan *plan,
                           struct g_fields fields, uint64_t tables)
{
    uint32_t spelling =
        (fields.stop_count ? FIELD_INSTRUCTIONS : SPELLING_INSTRUCTIONS) + SPELLING_INSTRUCTIONS;
    for (size_t i = 0; i < plan->condition_count; i++) {
        uint32_t value = plan->conditions[i].value;
        uint32_t to_end = 2 * (uint32_t)(plan->condition_count - i) + spelling;
        emit(assembly, 0x71000000 | value << 10, ZERO_OR_SP, plan->conditions[i].in_register);
        emit(assembly, 0x54000001 | to_end << 5, 0, 0); /* after that cmp, b.ne */
    }
    emit(assembly, 0xf9400000 | (uint32_t)(fields.id / 8) << 10, ID, plan->g); /* ldr */
    if (fields.stop_count)
        emit_field(assembly, plan->g, fields.stop_count, tables);
    else
        emit_spelling(assembly, tables);
    uint64_t later = assembly_here(assembly);
    emit_spelling(assembly, tables + (uint64_t)MARKING_TABLE_LATER * TABLE_SIZE);
    write_slot(assembly, plan->target);
    return later;
}

const struct mark_machine mark_arm64 = {
    .reach = (128 << 20) - INSTRUCTION_SIZE,
    .page_size = 65536,
    .arguments = {0, 1, 2},
    .gogo_g = 6,
    .stack_pointer = ZERO_OR_SP,
    .slot_size = INSTRUCTION_SIZE,
    .branch_size = INSTRUCTION_SIZE,
    .instruction_alignment = INSTRUCTION_SIZE,
    .decode = decode,
    .may_branch_to = may_branch_to,
    .retarget = retarget,
    .write_stub = write_stub,
    .write_slot = write_slot,
};
