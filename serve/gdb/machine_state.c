#include "serve/gdb/machine_state.h"

#include "base/formats/gdb_link.h"
#include "base/memory.h"
#include "decode/coresight/trace.h"
#include "image/code_bytes.h"
#include "image/contents.h"

#define ARM_REGISTERS                                                                              \
    "<reg name='r0' bitsize='32'/><reg name='r1' bitsize='32'/><reg name='r2' bitsize='32'/>"      \
    "<reg name='r3' bitsize='32'/><reg name='r4' bitsize='32'/><reg name='r5' bitsize='32'/>"      \
    "<reg name='r6' bitsize='32'/><reg name='r7' bitsize='32'/><reg name='r8' bitsize='32'/>"      \
    "<reg name='r9' bitsize='32'/><reg name='r10' bitsize='32'/><reg name='r11' bitsize='32'/>"    \
    "<reg name='r12' bitsize='32'/><reg name='sp' bitsize='32' type='data_ptr'/>"                  \
    "<reg name='lr' bitsize='32'/><reg name='pc' bitsize='32' type='code_ptr'/>"

#define STACK_TOP_32 UINT64_C(0xdfff0000)
#define STACK_TOP_64 UINT64_C(0x00007e0000000000)
#define EXC_RETURN UINT64_C(0xfffffff9)

enum {
    ROOM_FOR_LOCALS = 256, /* below a frame pointer */
    UNKNOWN_FRAME = 4096,
    EXCEPTION_FRAME = 32,
    STACKED_LR = 20,
    STACKED_PC = 24,
    STACKED_XPSR = 28,
    XPSR_THUMB = 1 << 24,
    CPSR_THUMB = 1 << 5,
};

const struct gdb_machine *gdb_machine_of(const struct recording *recording, enum isa isa)
{
    static const uint8_t x86_64_order[] = {0, 3, 2, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    static const struct gdb_machine
        x86 = {"<architecture>i386</architecture>", 4, 4, 8, NULL, 8, false},
        x86_64 = {"<architecture>i386:x86-64</architecture>", 8, 7, 16, x86_64_order, 16, false},
        arm64 = {"<architecture>aarch64</architecture>", 8, 31, 30, NULL, 32, false},
        arm = {"<architecture>arm</architecture><feature name='org.gnu.gdb.arm.core'>" ARM_REGISTERS
               "<reg name='cpsr' bitsize='32'/></feature>",
               4,
               13,
               14,
               NULL,
               15,
               false},
        cortex_m = {"<architecture>arm</architecture><feature "
                    "name='org.gnu.gdb.arm.m-profile'>" ARM_REGISTERS
                    "<reg name='xpsr' bitsize='32'/></feature>",
                    4,
                    13,
                    14,
                    NULL,
                    15,
                    true};
    const struct coresight *trace = recording->coresight;
    if (recording->mtb || (trace && trace->units.count && trace->units.items->profile == PROFILE_M))
        return &cortex_m;
    return isa == ISA_X86_64 ? &x86_64 : isa < ISA_X86_64 ? &x86 : isa == ISA_A64 ? &arm64 : &arm;
}

static const struct address_space *space_of(const struct machine_state *state)
{
    return recording_space(state->replay->store->timeline->recording, state->replay->pid,
                           state->point.code_time);
}

static struct mapped_code code_at(const struct machine_state *state, uint64_t address)
{
    const struct mapping *mapping =
        address_space_find(space_of(state), address, state->point.code_time);
    return mapping ? mapping_code(mapping) : (struct mapped_code){0};
}

static bool is_x86(const struct gdb_machine *machine)
{
    return machine->return_address == machine->register_count;
}

/* Where a function has no rules, GDB reads its prologue. What it then looks for lies in an empty
 * frame, so that it stops, and finds no other function's words. */
static struct cfi_layout layout_at(struct machine_state *state, uint64_t address, bool is_innermost)
{
    const struct gdb_machine *machine = state->machine;
    struct mapped_code code = code_at(state, address);
    struct cfi_table *table = map_get_pointer(&state->tables, (uintptr_t)code.image, 0);
    if (code.image && !table)
        map_set_pointer(&state->tables, (uintptr_t)code.image, 0,
                        table = cfi_table_new(code.image));
    struct cfi_layout layout = {machine->stack_pointer,
                                .cfa_offset = is_innermost ? 0 : UNKNOWN_FRAME};
    if ((table && cfi_layout_at(table, address - code.bias, &layout)) || !is_x86(machine))
        return layout;
    layout.cfa_offset = machine->word_size;
    layout.saved = UINT32_C(1) << machine->return_address;
    layout.offsets[machine->return_address] = -(int32_t)machine->word_size;
    return layout;
}

static void put_word(struct machine_state *state, uint64_t address, uint64_t value)
{
    map_set(&state->words, address, 0, value + 1);
}

/* A register that has been saved is free for the function's own use, so its value is then unknown.
 */
static void push_frame(struct machine_state *state, struct cfi_layout layout)
{
    struct cfi_frame *registers = &state->registers;
    unsigned stack_pointer = state->machine->stack_pointer;
    uint64_t cfa = registers->registers[stack_pointer];
    for (unsigned i = 0; i < CFI_REGISTERS; i++)
        if (layout.saved >> i & 1 && cfi_frame_has(registers, i))
            put_word(state, cfa + (uint64_t)layout.offsets[i], registers->registers[i]);
    registers->known &= ~layout.saved;
    cfi_frame_set(registers, stack_pointer, cfa - layout.cfa_offset - ROOM_FOR_LOCALS);
    cfi_frame_set(registers, layout.cfa_register, cfa - layout.cfa_offset);
}

static void push_exception(struct machine_state *state, uint64_t resume)
{
    struct cfi_frame *registers = &state->registers;
    const struct gdb_machine *machine = state->machine;
    uint64_t frame = registers->registers[machine->stack_pointer] -= EXCEPTION_FRAME;
    if (cfi_frame_has(registers, machine->return_address))
        put_word(state, frame + STACKED_LR, registers->registers[machine->return_address]);
    if (resume)
        put_word(state, frame + STACKED_PC, resume);
    put_word(state, frame + STACKED_XPSR, XPSR_THUMB);
    cfi_frame_set(registers, machine->return_address, EXC_RETURN);
}

static bool returns_to_thumb(const struct machine_state *state, uint64_t address)
{
    struct instruction call;
    if (state->machine->word_size != 4 || is_x86(state->machine))
        return false;
    return state->machine->is_cortex_m || address % 4 ||
           !instruction_decode(ISA_A32,
                               code_bytes_at(space_of(state), state->point.code_time, address - 4),
                               address - 4, &call) ||
           call.branch != BRANCH_CALL;
}

void machine_state_set(struct machine_state *state, const struct replay_point *point)
{
    const struct gdb_machine *machine = state->machine;
    if (replay_track(point) == replay_track(&state->point) && !replay_compare(point, &state->point))
        return;
    state->point = *point;
    replay_stack_at(state->replay, point, &state->stack);
    map_free(&state->words);
    struct cfi_frame *registers = &state->registers;
    *registers = (struct cfi_frame){.pc = point->address};
    cfi_frame_set(registers, machine->stack_pointer,
                  machine->word_size == 4 ? STACK_TOP_32 : STACK_TOP_64);
    const struct replay_frame *innermost = vector_last(&state->stack.frames);
    VECTOR_EACH (frame, &state->stack.frames) {
        if (frame->is_exception && machine->is_cortex_m)
            push_exception(state, frame > state->stack.frames.items ? frame[-1].address : 0);
        if (frame->is_exception)
            continue;
        bool is_exact = frame == innermost || (machine->is_cortex_m && frame[1].is_exception);
        struct cfi_layout layout = layout_at(state, frame->address - !is_exact, is_exact);
        /* With no caller known, an unavailable link register would be an error to GDB. */
        if (frame == innermost && !cfi_frame_has(registers, machine->return_address) &&
            !(layout.saved >> machine->return_address & 1))
            cfi_frame_set(registers, machine->return_address, 0);
        if (frame->address)
            push_frame(state, layout);
        else
            registers->known = UINT32_C(1) << machine->stack_pointer;
        if (frame->address && !is_exact)
            cfi_frame_set(registers, machine->return_address,
                          frame->address | returns_to_thumb(state, frame->address));
    }
}

void machine_state_free(struct machine_state *state)
{
    for (size_t i = 0; i < state->tables.capacity; i++)
        if (state->tables.entries[i].value)
            cfi_table_free((struct cfi_table *)(uintptr_t)state->tables.entries[i].value);
    map_free(&state->tables);
    map_free(&state->words);
    vector_free(&state->stack.frames);
}

void machine_state_append_registers(const struct machine_state *state, struct buffer *out)
{
    const struct gdb_machine *machine = state->machine;
    for (unsigned i = 0; i < machine->register_count; i++) {
        unsigned number = machine->order ? machine->order[i] : i;
        if (cfi_frame_has(&state->registers, number))
            gdb_append_hex(out, &state->registers.registers[number], machine->word_size);
        else
            buffer_append(out, "xxxxxxxxxxxxxxxx", 2 * (size_t)machine->word_size);
    }
    gdb_append_hex(out, &state->registers.pc, machine->word_size);
    /* GDB cannot go on without knowing the instruction set. */
    uint32_t status = machine->is_cortex_m            ? XPSR_THUMB
                      : state->point.isa == ISA_THUMB ? CPSR_THUMB
                                                      : 0;
    if (machine->word_size == 4 && !is_x86(machine))
        gdb_append_hex(out, &status, sizeof status);
}

struct constant_search {
    uint64_t address;
    struct cursor found;
};

/* A recording maps only code, so constants are found by the bias of that. */
static void search_constants(void *context, const struct mapping *mapping)
{
    struct constant_search *search = context;
    struct mapped_code code = search->found.left ? (struct mapped_code){0} : mapping_code(mapping);
    if (code.image && !code.is_piece)
        search->found = image_constants_at(code.image, search->address - code.bias);
}

static struct cursor constants_at(const struct machine_state *state, uint64_t address)
{
    struct mapped_code code = code_at(state, address);
    if (code.image &&
        (code.is_piece || code.patch || image_constants_at(code.image, address - code.bias).left))
        return code_bytes_at(space_of(state), state->point.code_time, address);
    struct constant_search search = {.address = address};
    if (address >> 20 != state->registers.registers[state->machine->stack_pointer] >> 20)
        address_space_each(space_of(state), search_constants, &search);
    return search.found;
}

void machine_state_read(const struct machine_state *state, uint64_t address, size_t size,
                        struct buffer *out)
{
    unsigned word_size = state->machine->word_size;
    size_t done = 0;
    for (uint64_t word;
         done < size && (word = map_get(&state->words, (address + done) & -(uint64_t)word_size, 0));
         done++)
        buffer_u8(out, (uint8_t)((word - 1) >> 8 * ((address + done) % word_size)));
    struct cursor bytes = done ? (struct cursor){0} : constants_at(state, address);
    struct mapped_code code = code_at(state, address);
    if (bytes.left && code.image && !code.is_piece && !code.patch)
        bytes.left = LESSER(bytes.left,
                            GREATER(image_constants_at(code.image, address - code.bias).left, 1));
    buffer_append(out, bytes.at, LESSER(bytes.left, size));
}
