/* The stubs use X9, X10, X16, X17 and the flags. Go expects none of them to survive a call, and the
 * functions behind the stubs take no arguments in them. */
#include "base/memory.h"
#include "image/isa/constants.h"
#include "image/mark/machine.h"

enum {
    SCRATCH = 9,
    EXIT = 10,
    /* The stub of labels may use these too, since its function has one argument. */
    STRINGS_LEFT = 11,
    NEXT_STRING = 12,
    NEXT_BYTE = 13,
    BYTES_LEFT = 14,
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

static uint32_t word_before(struct cursor code, size_t offset, size_t distance)
{
    struct cursor word = cursor_from(code, offset - distance * INSTRUCTION_SIZE);
    return cursor_u32(&word);
}

/* Go's compiler has two forms. Each ends in a `cset eq` to a register that is no operand:
 *   casal scratch, new, [base]; cmp expected, scratch; cset
 *   ldaxr scratch, [base]; cmp expected, scratch; b.ne; stlxr scratch, new, [base]; cbnz; cset */
static void classify_swap(struct cursor code, size_t offset, struct step *step)
{
    uint32_t atomic = word_before(code, offset, 2);
    bool is_single = (atomic & 0xffe0fc00) == 0x88e0fc00;
    bool is_loop = (atomic & 0xffe0fc00) == 0x8800fc00;
    uint32_t compare = word_before(code, offset, is_single ? 1 : 4);
    if (!(is_single || is_loop) || (compare & 0xffe0fc1f) != 0x6b00001f)
        return;
    uint8_t scratch = atomic >> 16 & 31, left = compare >> 5 & 31, right = compare >> 16 & 31;
    uint8_t result = step->data;
    step->expected = left == scratch ? right : left;
    step->data = atomic & 31;
    step->base = atomic >> 5 & 31;
    if ((left == scratch || right == scratch) && result != step->expected && result != step->data &&
        result != step->base)
        step->kind = STEP_SWAP;
}

static bool decode(struct cursor function, size_t offset, uint64_t address, struct step *step)
{
    struct cursor code = cursor_from(function, offset);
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
        step->value = a64_run_of_ones(word, word >> 31 ? 64 : 32);
    } else if ((word & 0x7fffffe0) == 0x1a9f17e0) { /* cset eq */
        classify_swap(function, offset, step);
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

static void displace(uint8_t *bytes, size_t size, uint64_t address, uint64_t target)
{
    uint32_t word = 0x14000000 | distance_of(address, target); /* b */
    memcpy(bytes, &word, size);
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

static void write_exit_slot(struct assembly *assembly)
{
    emit(assembly, 0xd61f0000, 0, EXIT); /* br */
}

static void emit_address(struct assembly *assembly, uint32_t to, uint64_t address)
{
    uint32_t distance = distance_of(assembly_here(assembly), address) & 0x7ffff;
    emit(assembly, 0x10000000 | distance << 5, to, 0); /* adr */
}

/* These three return the place of a conditional branch, for land_here. */
static size_t emit_skip_if_zero(struct assembly *assembly, uint32_t number)
{
    emit(assembly, 0xb4000000, number, 0); /* cbz */
    return assembly->code.size - INSTRUCTION_SIZE;
}

static size_t emit_skip(struct assembly *assembly)
{
    emit(assembly, 0x54000001, 0, 0);
    return assembly->code.size - INSTRUCTION_SIZE;
}

static size_t emit_skip_unless(struct assembly *assembly, uint8_t in_register, uint32_t value)
{
    emit(assembly, 0x71000000 | value << 10, ZERO_OR_SP, in_register); /* cmp */
    return emit_skip(assembly);
}

static void land_here(struct assembly *assembly, const size_t *skips, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, assembly->code.bytes + skips[i], sizeof word);
        word |= distance_of(skips[i], assembly->code.size) << 5;
        memcpy(assembly->code.bytes + skips[i], &word, sizeof word);
    }
}

/* Points SLOT at slot SCRATCH of `table`. */
static void emit_look_up(struct assembly *assembly, uint64_t table)
{
    emit_address(assembly, SLOT, table);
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

static struct stub_labels write_stub(struct assembly *assembly, const struct stub_plan *plan,
                                     struct g_fields fields, uint64_t tables)
{
    size_t skips[MAX_CONDITIONS];
    for (size_t i = 0; i < plan->condition_count; i++)
        skips[i] =
            emit_skip_unless(assembly, plan->conditions[i].in_register, plan->conditions[i].value);
    /* The target is beyond the reach of `adr`, so the way there is the stub's last jump. */
    size_t exit_address = assembly->code.size;
    if (plan->has_detours)
        emit(assembly, 0, 0, 0);
    struct stub_labels labels = {.spelling = assembly_here(assembly)};
    emit(assembly, 0xf9400000 | (uint32_t)(fields.id / 8) << 10, ID, plan->g); /* ldr */
    if (fields.stop_count)
        emit_field(assembly, plan->g, fields.stop_count, tables);
    else
        emit_spelling(assembly, tables);
    labels.later_byte = assembly_here(assembly);
    emit_spelling(assembly, tables + (uint64_t)MARKING_TABLE_LATER * TABLE_SIZE);
    land_here(assembly, skips, plan->condition_count);
    if (plan->has_detours) {
        uint32_t word = 0x10000000 | distance_of(exit_address, assembly->code.size) << 5 | EXIT;
        memcpy(assembly->code.bytes + exit_address, &word, sizeof word); /* adr */
    }
    write_slot(assembly, plan->target);
    return labels;
}

static void emit_constant(struct assembly *assembly, uint32_t to, uint32_t value)
{
    emit(assembly, 0xd2800000, to, value); /* movz */
}

/* Sets `to` to the lesser of `from` and `limit`. */
static void emit_at_most(struct assembly *assembly, uint32_t to, uint32_t from, uint32_t limit)
{
    emit_constant(assembly, to, limit);
    emit(assembly, 0xeb000000 | to << 16, ZERO_OR_SP, from); /* cmp from, to */
    emit(assembly, 0x9a803000 | to << 16, to, from);         /* csel to, from, to, lo */
}

static void emit_jump_to_slot(struct assembly *assembly, uint64_t tables, unsigned table)
{
    emit_look_up(assembly, tables + (uint64_t)table * TABLE_SIZE);
    emit(assembly, 0xd61f0000, 0, SLOT); /* br slot */
}

static void emit_load(struct assembly *assembly, uint32_t to, uint32_t base, uint32_t offset)
{
    emit(assembly, 0xf9400000 | offset / 8 << 10, to, base); /* ldr */
}

static void emit_add(struct assembly *assembly, uint32_t to, int32_t amount)
{
    emit(assembly, (amount < 0 ? 0xd1000000 : 0x91000000) | (uint32_t)abs(amount) << 10, to, to);
}

static uint64_t write_label_stub(struct assembly *assembly, const struct label_layout *layout,
                                 uint64_t tables)
{
    size_t skips[2], skip_count = 0;
    emit_constant(assembly, STRINGS_LEFT, 0);
    skips[skip_count++] = emit_skip_if_zero(assembly, 0);
    emit_load(assembly, NEXT_STRING, 0, 0);
    if (layout->is_map) {
        skips[skip_count++] = emit_skip_if_zero(assembly, NEXT_STRING);
        emit_load(assembly, STRINGS_LEFT, NEXT_STRING, 0);
        emit_load(assembly, NEXT_STRING, NEXT_STRING, MAP_BUCKETS);
        emit_add(assembly, NEXT_STRING, BUCKET_KEYS);
    } else {
        emit_load(assembly, STRINGS_LEFT, 0, 8);
    }
    land_here(assembly, skips, skip_count);
    emit_at_most(assembly, SCRATCH, STRINGS_LEFT, UINT8_MAX);
    emit_constant(assembly, BYTES_LEFT, layout->count_past_max);
    emit(assembly, 0xf1000000 | (uint32_t)layout->max_count << 10, ZERO_OR_SP,
         STRINGS_LEFT);                                                          /* cmp */
    emit(assembly, 0x9a808000 | STRINGS_LEFT << 16, STRINGS_LEFT, BYTES_LEFT);   /* csel hi */
    emit(assembly, 0x8b000000 | STRINGS_LEFT << 16, STRINGS_LEFT, STRINGS_LEFT); /* add itself */
    emit_constant(assembly, BYTES_LEFT, 0);
    emit_jump_to_slot(assembly, tables, 0);

    uint64_t later_byte = assembly_here(assembly);
    skips[0] = emit_skip_if_zero(assembly, BYTES_LEFT);
    emit(assembly, 0x38401400, SCRATCH, NEXT_BYTE); /* ldrb scratch, [next_byte], 1 */
    emit_add(assembly, BYTES_LEFT, -1);
    emit_jump_to_slot(assembly, tables, MARKING_TABLE_LATER);

    land_here(assembly, skips, 1);
    skips[0] = emit_skip_if_zero(assembly, STRINGS_LEFT);
    emit(assembly, 0xa9400000 | BYTES_LEFT << 10, NEXT_BYTE, NEXT_STRING); /* ldp */
    emit_add(assembly, NEXT_STRING, layout->value_offset);
    emit_add(assembly, STRINGS_LEFT, -1);
    emit(assembly, 0x37000000, STRINGS_LEFT, 2); /* tbnz strings_left, 0, past the next */
    emit_add(assembly, NEXT_STRING, -layout->rewind);
    emit_at_most(assembly, SCRATCH, BYTES_LEFT, UINT8_MAX);
    emit_at_most(assembly, BYTES_LEFT, SCRATCH, MARKING_MAX_LABEL_BYTES);
    emit_jump_to_slot(assembly, tables, MARKING_TABLE_LATER);

    land_here(assembly, skips, 1);
    emit_constant(assembly, SCRATCH, 0);
    emit_jump_to_slot(assembly, tables, MARKING_TABLE_LATER | MARKING_TABLE_LAST);
    return later_byte;
}

/* Go keeps the frame pointer just below the stack pointer, so the top of the new frame is spare. */
static void emit_frame(struct assembly *assembly, uint8_t g, bool is_saving)
{
    enum {
        FRAME_SIZE = 64
    };
    const uint32_t pairs[][2] = {{g, SCRATCH}, {EXIT, ID}, {SLOT, ZERO_OR_SP}};
    if (is_saving)
        emit(assembly, 0xd1000000 | FRAME_SIZE << 10, ZERO_OR_SP, ZERO_OR_SP); /* sub */
    for (uint32_t i = 0; i < sizeof pairs / sizeof *pairs; i++)                /* stp or ldp */
        emit(assembly, (is_saving ? 0xa9000000 : 0xa9400000) | 2 * i << 15 | pairs[i][1] << 10,
             pairs[i][0], ZERO_OR_SP);
    if (!is_saving)
        emit(assembly, 0x91000000 | FRAME_SIZE << 10, ZERO_OR_SP, ZERO_OR_SP); /* add */
}

/* A swap's flags are dead after its `cset`. A store's may be live, and wait in the frame. */
static void write_detour(struct assembly *assembly, const struct detour *detour)
{
    enum {
        FLAGS_WORD = 5
    };
    const struct step *step = &detour->step;
    const struct stub_plan *plan = detour->plan;
    const uint8_t statuses[MAX_CONDITIONS] = {step->expected, step->data};
    bool is_swap = step->kind == STEP_SWAP;
    size_t skips[1 + MAX_CONDITIONS], skip_count = 0;
    buffer_append(&assembly->code, detour->bytes, step->size);
    if (is_swap)
        skips[skip_count++] = emit_skip(assembly);
    for (size_t i = 0; is_swap && i < LESSER(plan->condition_count, COUNT_OF(statuses)); i++)
        skips[skip_count++] = emit_skip_unless(assembly, statuses[i], plan->conditions[i].value);
    emit_frame(assembly, plan->g, true);
    emit(assembly, 0xd1000000 | (uint32_t)-detour->g_offset << 10, plan->g, step->base); /* sub */
    if (!is_swap) {
        emit(assembly, 0xd53b4200, SCRATCH, 0);                             /* mrs nzcv */
        emit(assembly, 0xf9000000 | FLAGS_WORD << 10, SCRATCH, ZERO_OR_SP); /* str */
    }
    emit_address(assembly, EXIT, assembly_here(assembly) + 2 * (uint64_t)INSTRUCTION_SIZE);
    write_slot(assembly, detour->spelling);
    if (!is_swap) {
        emit(assembly, 0xf9400000 | FLAGS_WORD << 10, SCRATCH, ZERO_OR_SP); /* ldr */
        emit(assembly, 0xd51b4200, SCRATCH, 0);                             /* msr nzcv */
    }
    emit_frame(assembly, plan->g, false);
    land_here(assembly, skips, skip_count);
    write_slot(assembly, step->address + step->size);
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
    .displace = displace,
    .write_stub = write_stub,
    .write_label_stub = write_label_stub,
    .write_detour = write_detour,
    .write_slot = write_slot,
    .write_exit_slot = write_exit_slot,
};
