/* The stubs use R8, R12, R13, SI, DI and the flags. Go expects none of them to survive a call, and
 * the functions behind the stubs take no arguments in them. */
#include "image/mark/machine.h"

#include <Zydis/Zydis.h>

enum {
    AX,
    CX,
    DX,
    BX,
    SP,
    SI = 6,
    DI,
    R8,
    R12 = 12,
    R13,
};

enum {
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP = 0xe9,
    BRANCH_SIZE = 5,
    SLOT_SIZE = 8,
    TABLE_SIZE = SLOT_SIZE * MARKING_TABLE_SLOTS,
};

#define EMIT(assembly, ...)                                                                        \
    buffer_append(&(assembly)->code, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

static bool is_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= 32;
}

static bool is_field(const ZydisDecodedOperand *operand, unsigned bits)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size == bits &&
           operand->mem.index == ZYDIS_REGISTER_NONE &&
           ZydisRegisterGetClass(operand->mem.base) == ZYDIS_REGCLASS_GPR64;
}

static void classify_move(const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
                          struct step *step)
{
    const ZydisDecodedOperand *data = is_register(to) ? to : from, *other = data == to ? from : to;
    if (!is_register(data))
        return;
    step->data = (uint8_t)ZydisRegisterGetId(data->reg.value);
    if (other->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        step->kind = STEP_CONSTANT;
        step->value = other->imm.value.u;
    } else if (is_field(other, 64)) {
        step->kind = data == to ? STEP_LOAD : STEP_STORE;
        step->base = (uint8_t)ZydisRegisterGetId(other->mem.base);
        step->value = (uint64_t)other->mem.disp.value;
    }
}

static uint64_t target_of(const uint8_t *bytes, uint64_t address)
{
    int32_t distance;
    memcpy(&distance, bytes + 1, sizeof distance);
    return address + BRANCH_SIZE + (uint64_t)(int64_t)distance;
}

static bool decode(struct cursor code, size_t offset, uint64_t address, struct step *step)
{
    code = cursor_from(code, offset);
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.at, code.left, &instruction, operands)))
        return false;
    *step = (struct step){.address = address, .size = instruction.length};
    if (code.at[0] == OPCODE_CALL || code.at[0] == OPCODE_JUMP) {
        step->kind = code.at[0] == OPCODE_CALL ? STEP_CALL : STEP_JUMP;
        step->value = target_of(code.at, address);
    } else if (instruction.mnemonic == ZYDIS_MNEMONIC_MOV) {
        classify_move(&operands[0], &operands[1], step);
    } else if (instruction.mnemonic == ZYDIS_MNEMONIC_CMPXCHG && is_field(&operands[0], 32)) {
        step->kind = STEP_SWAP;
        step->base = (uint8_t)ZydisRegisterGetId(operands[0].mem.base);
        step->value = (uint64_t)operands[0].mem.disp.value;
        step->data = (uint8_t)ZydisRegisterGetId(operands[1].reg.value);
        step->expected = AX;
    }
    return true;
}

static bool may_branch_to(const uint8_t *bytes, uint64_t address, uint64_t target)
{
    return (bytes[0] == OPCODE_CALL || bytes[0] == OPCODE_JUMP) &&
           target_of(bytes, address) == target;
}

static void retarget(uint8_t *bytes, uint64_t address, uint64_t target)
{
    uint32_t distance = (uint32_t)(target - address - BRANCH_SIZE);
    memcpy(bytes + 1, &distance, sizeof distance);
}

static void displace(uint8_t *bytes, size_t size, uint64_t address, uint64_t target)
{
    memset(bytes, 0x90, size); /* nop */
    bytes[0] = OPCODE_JUMP;
    retarget(bytes, address, target);
}

/* Ends an instruction with the distance to `target`. */
static void emit_distance(struct assembly *assembly, uint64_t target)
{
    buffer_u32(&assembly->code, (uint32_t)(target - assembly_here(assembly) - 4));
}

static void write_slot(struct assembly *assembly, uint64_t target)
{
    EMIT(assembly, OPCODE_JUMP);
    emit_distance(assembly, target);
    EMIT(assembly, 0xcc, 0xcc, 0xcc); /* int3 */
}

static void write_exit_slot(struct assembly *assembly)
{
    EMIT(assembly, 0x41, 0xff, 0xe0, 0xcc, 0xcc, 0xcc, 0xcc, 0xcc); /* jmp r8 */
}

static void emit_exit_address(struct assembly *assembly, uint64_t address)
{
    EMIT(assembly, 0x4c, 0x8d, 0x05); /* lea r8, [address] */
    emit_distance(assembly, address);
}

/* Returns the end of a `jne`, for land_here. */
static size_t emit_skip_unless(struct assembly *assembly, uint8_t in_register, uint8_t value)
{
    if (in_register >= R8)
        EMIT(assembly, 0x41);
    EMIT(assembly, 0x83, 0xf8 | (in_register & 7), value); /* cmp register, value */
    EMIT(assembly, 0x75, 0);
    return assembly->code.size;
}

static void land_here(struct assembly *assembly, const size_t *skips, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assembly->code.bytes[skips[i] - 1] = (uint8_t)(assembly->code.size - skips[i]);
}

/* Points R13 at slot SI of `table`. */
static void emit_look_up(struct assembly *assembly, uint64_t table)
{
    EMIT(assembly, 0x4c, 0x8d, 0x2d); /* lea r13, [table] */
    emit_distance(assembly, table);
    EMIT(assembly, 0x4d, 0x8d, 0x6c, 0xf5, 0x00); /* lea r13, [r13 + rsi * 8] */
}

/* Jumps to the slot in `table` of the byte at `offset` from register `g`. */
static void emit_field(struct assembly *assembly, uint8_t g, uint64_t offset, uint64_t table)
{
    EMIT(assembly, 0x0f, 0xb6, 0xb0 | g); /* movzx esi, byte [g + offset] */
    buffer_u32(&assembly->code, (uint32_t)offset);
    emit_look_up(assembly, table);
    EMIT(assembly, 0x41, 0xff, 0xe5); /* jmp r13 */
}

/* Shifts a byte out of R12, and jumps to its slot in `table`, or in the next if it is the last. */
static void emit_spelling(struct assembly *assembly, uint64_t table)
{
    EMIT(assembly, 0x41, 0x0f, 0xb6, 0xf4); /* movzx esi, r12b */
    emit_look_up(assembly, table);
    EMIT(assembly, 0x49, 0x8d, 0xbd); /* lea rdi, [r13 + TABLE_SIZE] */
    buffer_u32(&assembly->code, MARKING_TABLE_LAST * TABLE_SIZE);
    EMIT(assembly, 0x49, 0xc1, 0xec, 0x08); /* shr r12, 8 */
    EMIT(assembly, 0x4c, 0x0f, 0x44, 0xef); /* cmovz r13, rdi */
    EMIT(assembly, 0x41, 0xff, 0xe5);       /* jmp r13 */
}

static struct stub_labels write_stub(struct assembly *assembly, const struct stub_plan *plan,
                                     struct g_fields fields, uint64_t tables)
{
    size_t skips[MAX_CONDITIONS];
    for (size_t i = 0; i < plan->condition_count; i++)
        skips[i] =
            emit_skip_unless(assembly, plan->conditions[i].in_register, plan->conditions[i].value);
    if (plan->has_detours)
        emit_exit_address(assembly, plan->target);
    struct stub_labels labels = {.spelling = assembly_here(assembly)};
    EMIT(assembly, 0x4c, 0x8b, 0xa0 | plan->g); /* mov r12, [g + id] */
    buffer_u32(&assembly->code, (uint32_t)fields.id);
    if (fields.stop_count)
        emit_field(assembly, plan->g, fields.stop_count, tables);
    else
        emit_spelling(assembly, tables);
    labels.later_byte = assembly_here(assembly);
    emit_spelling(assembly, tables + (uint64_t)MARKING_TABLE_LATER * TABLE_SIZE);
    land_here(assembly, skips, plan->condition_count);
    write_slot(assembly, plan->target);
    return labels;
}

/* Returns the end of a `je`, for land_here. */
static size_t emit_skip_if_zero(struct assembly *assembly, uint8_t number)
{
    EMIT(assembly, 0x48, 0x85, 0xc0 | number << 3 | number); /* test register, register */
    EMIT(assembly, 0x74, 0);
    return assembly->code.size;
}

/* Sets SI to the register, or to 255 if that is less. */
static void emit_as_byte(struct assembly *assembly, uint8_t number)
{
    EMIT(assembly, 0xbe, 0xff, 0, 0, 0);             /* mov esi, 255 */
    EMIT(assembly, 0x48, 0x39, 0xf0 | number);       /* cmp register, rsi */
    EMIT(assembly, 0x48, 0x0f, 0x42, 0xf0 | number); /* cmovb rsi, register */
}

static void emit_jump_to_slot(struct assembly *assembly, uint64_t tables, unsigned table)
{
    emit_look_up(assembly, tables + (uint64_t)table * TABLE_SIZE);
    EMIT(assembly, 0x41, 0xff, 0xe5); /* jmp r13 */
}

/* Its function has one argument, so BX and CX are free too. CX counts the strings that are left,
 * and DI points at the next. BX counts the bytes that are left of the one at R12. */
static uint64_t write_label_stub(struct assembly *assembly, const struct label_layout *layout,
                                 uint64_t tables)
{
    size_t skips[2], skip_count = 0;
    EMIT(assembly, 0x31, 0xc9); /* xor ecx, ecx */
    skips[skip_count++] = emit_skip_if_zero(assembly, AX);
    EMIT(assembly, 0x48, 0x8b, 0x38); /* mov rdi, [rax] */
    if (layout->is_map) {
        skips[skip_count++] = emit_skip_if_zero(assembly, DI);
        EMIT(assembly, 0x48, 0x8b, 0x0f);              /* mov rcx, [rdi] */
        EMIT(assembly, 0x48, 0x8b, 0x7f, MAP_BUCKETS); /* mov rdi, [rdi + MAP_BUCKETS] */
        EMIT(assembly, 0x48, 0x83, 0xc7, BUCKET_KEYS); /* add rdi, BUCKET_KEYS */
    } else {
        EMIT(assembly, 0x48, 0x8b, 0x48, 8); /* mov rcx, [rax + 8] */
    }
    land_here(assembly, skips, skip_count);
    emit_as_byte(assembly, CX);
    EMIT(assembly, 0xbb, layout->count_past_max, 0, 0, 0); /* mov ebx, count_past_max */
    EMIT(assembly, 0x48, 0x83, 0xf9, layout->max_count);   /* cmp rcx, max_count */
    EMIT(assembly, 0x48, 0x0f, 0x47, 0xcb);                /* cmova rcx, rbx */
    EMIT(assembly, 0x01, 0xc9, 0x31, 0xdb);                /* add ecx, ecx; xor ebx, ebx */
    emit_jump_to_slot(assembly, tables, 0);

    uint64_t later_byte = assembly_here(assembly);
    skips[0] = emit_skip_if_zero(assembly, BX);
    EMIT(assembly, 0x41, 0x0f, 0xb6, 0x34, 0x24); /* movzx esi, byte [r12] */
    EMIT(assembly, 0x49, 0xff, 0xc4, 0xff, 0xcb); /* inc r12; dec ebx */
    emit_jump_to_slot(assembly, tables, MARKING_TABLE_LATER);

    land_here(assembly, skips, 1);
    skips[0] = emit_skip_if_zero(assembly, CX);
    EMIT(assembly, 0x4c, 0x8b, 0x27, 0x48, 0x8b, 0x5f, 8); /* mov r12, [rdi]; mov rbx, [rdi + 8] */
    EMIT(assembly, 0x48, 0x81, 0xc7, layout->value_offset, 0, 0, 0); /* add rdi, value_offset */
    EMIT(assembly, 0xff, 0xc9, 0xf6, 0xc1, 1, 0x75, 7); /* dec ecx; test cl, 1; jne past the next */
    EMIT(assembly, 0x48, 0x81, 0xef, layout->rewind, 0, 0, 0); /* sub rdi, rewind */
    emit_as_byte(assembly, BX);
    EMIT(assembly, 0xbb, MARKING_MAX_LABEL_BYTES, 0, 0, 0); /* mov ebx, the limit */
    EMIT(assembly, 0x39, 0xde, 0x0f, 0x42, 0xde);           /* cmp esi, ebx; cmovb ebx, esi */
    emit_jump_to_slot(assembly, tables, MARKING_TABLE_LATER);

    land_here(assembly, skips, 1);
    EMIT(assembly, 0x31, 0xf6); /* xor esi, esi */
    emit_jump_to_slot(assembly, tables, MARKING_TABLE_LATER | MARKING_TABLE_LAST);
    return later_byte;
}

static void emit_on_stack(struct assembly *assembly, uint8_t opcode, uint8_t number)
{
    if (number >= R8)
        EMIT(assembly, 0x41);
    EMIT(assembly, opcode | (number & 7));
}

static void write_detour(struct assembly *assembly, const struct detour *detour)
{
    enum {
        PUSH = 0x50,
        POP = 0x58
    };
    const struct step *step = &detour->step;
    const struct stub_plan *plan = detour->plan;
    const uint8_t saved[] = {plan->g, SI, DI, R8, R12, R13};
    const uint8_t statuses[MAX_CONDITIONS] = {step->expected, step->data};
    bool is_swap = step->kind == STEP_SWAP;
    uint64_t back = step->address + step->size;
    size_t skips[MAX_CONDITIONS], skip_count = is_swap ? plan->condition_count : 0;
    buffer_append(&assembly->code, detour->bytes, step->size);
    if (is_swap) {
        EMIT(assembly, 0x0f, 0x85); /* jne */
        emit_distance(assembly, back);
    }
    for (size_t i = 0; i < skip_count; i++)
        skips[i] = emit_skip_unless(assembly, statuses[i], plan->conditions[i].value);
    if (!is_swap)
        EMIT(assembly, 0x9c); /* pushf */
    for (size_t i = 0; i < sizeof saved; i++)
        emit_on_stack(assembly, PUSH, saved[i]);
    /* mov g, base */
    EMIT(assembly, step->base >= R8 ? 0x4c : 0x48, 0x89, 0xc0 | (step->base & 7) << 3 | plan->g);
    emit_exit_address(assembly, assembly_here(assembly) + 7 + SLOT_SIZE);
    write_slot(assembly, detour->spelling);
    for (size_t i = sizeof saved; i-- > 0;)
        emit_on_stack(assembly, POP, saved[i]);
    land_here(assembly, skips, skip_count);
    if (is_swap)
        EMIT(assembly, 0x39, 0xc0); /* cmp eax, eax: the flags of a swap that succeeded */
    else
        EMIT(assembly, 0x9d); /* popf */
    write_slot(assembly, back);
}

const struct mark_machine mark_amd64 = {
    .reach = INT32_MAX,
    .page_size = 4096,
    .arguments = {AX, BX, CX},
    .gogo_g = DX,
    .stack_pointer = SP,
    .slot_size = SLOT_SIZE,
    .branch_size = BRANCH_SIZE,
    .instruction_alignment = 1,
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
