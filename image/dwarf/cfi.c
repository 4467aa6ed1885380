#include "image/dwarf/cfi.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "image/dwarf/cfi_expression.h"
#include "image/dwarf/dwarf_file.h"
#include "image/image_private.h"
#include "image/symbols/symbols.h"

#include <dwarf.h>

enum {
    MAX_EXPRESSION_LENGTH = 64
};

/* Where the caller's value of a register is. Most are an offset from the canonical frame address
 * (CFA), and have no expression. */
enum {
    ARM64_SIGNAL_REGISTERS = 312, /* their offset in struct rt_sigframe */
    ARM64_SIGNAL_FRAME_SIZE = 4688,
};

struct saved_register {
    struct cfi_expression expression;
    int32_t offset;
    uint8_t number;
    bool is_value; /* as against the address of the value */
};

struct cfi_rule {
    struct cfi_expression cfa_expression; /* or else `cfa_register` plus `cfa_offset` */
    uint64_t cfa_register, cfa_offset;
    int32_t pc_offset; /* if not 0, where a signal saved the pc apart from the link register */
    bool is_signal, is_outermost, keeps_link_register;
    uint8_t return_address, saved_count;
    const struct saved_register *saved;
};

struct cfi_table {
    const struct image *image;
    const struct cfi_abi *abi;
    Elf *elf;
    Dwarf_CFI *eh_frame;
    struct dwarf_file debug_frame;
    bool has_tried_debug_frame;
    struct map rules; /* by address, and 1 for those of cfi_layout_at */
    VECTOR(void *) allocations;
};

static const struct cfi_rule no_rule;

const struct cfi_abi *cfi_abi_of(enum machine machine)
{
    static const struct cfi_abi x86 = {4, 4, 5, 8}, x86_64 = {8, 7, 6, 16}, arm64 = {8, 31, 29, 30};
    return machine == MACHINE_X86      ? &x86
           : machine == MACHINE_X86_64 ? &x86_64
           : machine == MACHINE_ARM64  ? &arm64
                                       : NULL;
}

struct cfi_table *cfi_table_new(const struct image *image)
{
    struct cfi_table *table = xcalloc(1, sizeof *table);
    table->image = image;
    table->abi = image->elf ? cfi_abi_of(image->machine) : NULL;
    if (image->elf) {
        table->elf = elf_memory((char *)image->file.at, image->file.left);
        table->eh_frame = dwarf_getcfi_elf(table->elf);
    }
    return table;
}

void cfi_table_free(struct cfi_table *table)
{
    VECTOR_EACH (allocation, &table->allocations)
        free(*allocation);
    vector_free(&table->allocations);
    map_free(&table->rules);
    dwarf_file_close(&table->debug_frame);
    dwarf_cfi_end(table->eh_frame);
    elf_end(table->elf);
    free(table);
}

static void *allocate(struct cfi_table *table, size_t size)
{
    vector_push(&table->allocations, xmalloc(size));
    return *vector_last(&table->allocations);
}

static const struct cfi_rule *keep_rule(struct cfi_table *table, struct cfi_rule rule,
                                        const struct saved_register *saved)
{
    struct cfi_rule *kept = allocate(table, sizeof rule + rule.saved_count * sizeof *saved);
    *kept = rule;
    kept->saved = memcpy(kept + 1, saved, rule.saved_count * sizeof *saved);
    return kept;
}

/* One that is too long becomes one that fails. */
static struct cfi_expression keep_expression(struct cfi_table *table, const Dwarf_Op *operations,
                                             size_t count)
{
    static const Dwarf_Op failure = {.atom = DW_OP_drop};
    if (count > MAX_EXPRESSION_LENGTH)
        return (struct cfi_expression){&failure, 1};
    size_t size = count * sizeof *operations;
    return (struct cfi_expression){memcpy(allocate(table, size), operations, size), count};
}

static struct saved_register read_location(struct cfi_table *table, const Dwarf_Op *operations,
                                           size_t count)
{
    uint8_t last = operations[count - 1].atom;
    struct saved_register saved = {.is_value = last == DW_OP_stack_value || last == DW_OP_regx};
    count -= last == DW_OP_stack_value;
    bool has_offset = count == 2 && operations[1].atom == DW_OP_plus_uconst;
    if (operations[0].atom == DW_OP_call_frame_cfa && count == 1u + has_offset)
        saved.offset = has_offset ? (int32_t)operations[1].number : 0;
    else
        saved.expression = keep_expression(table, operations, GREATER(count, 1));
    return saved;
}

/* A register with no rule keeps its value, as in the C++ unwinders that compilers write for. libdw
 * calls some of those undefined, %rbx among them. */
static const struct cfi_rule *read_rule(struct cfi_table *table, Dwarf_Frame *frame)
{
    struct cfi_rule rule = {0};
    Dwarf_Op room[3], *operations;
    size_t count;
    int return_address = dwarf_frame_info(frame, NULL, NULL, &rule.is_signal);
    if (return_address < 0 || return_address >= CFI_REGISTERS ||
        dwarf_frame_cfa(frame, &operations, &count) != 0 || !count)
        return NULL;
    rule.return_address = (uint8_t)return_address;
    rule.cfa_register = operations->number;
    rule.cfa_offset = operations->number2;
    if (count > 1 || operations->atom != DW_OP_bregx)
        rule.cfa_expression = keep_expression(table, operations, count);
    struct saved_register saved[CFI_REGISTERS];
    for (int number = 0; number < CFI_REGISTERS; number++) {
        if (dwarf_frame_register(frame, number, room, &operations, &count) != 0)
            return NULL;
        if (count) {
            saved[rule.saved_count] = read_location(table, operations, count);
            saved[rule.saved_count++].number = (uint8_t)number;
        } else if (number == return_address) {
            rule.keeps_link_register = !operations && table->image->machine == MACHINE_ARM64;
            rule.is_outermost = !rule.keeps_link_register;
        }
    }
    return keep_rule(table, rule, saved);
}

static const struct cfi_rule *rule_from(struct cfi_table *table, Dwarf_CFI *cfi, uint64_t address)
{
    Dwarf_Frame *frame;
    if (dwarf_cfi_addrframe(cfi, address, &frame) != 0)
        return NULL;
    const struct cfi_rule *rule = read_rule(table, frame);
    free(frame);
    return rule;
}

static Dwarf_CFI *debug_frame_of(struct cfi_table *table)
{
    if (!table->has_tried_debug_frame) {
        const struct image *holder =
            dwarf_file_has(table->image, "frame") ? table->image : image_debug_file(table->image);
        if (holder && dwarf_file_has(holder, "frame"))
            table->debug_frame = dwarf_file_open_frames(holder);
        table->has_tried_debug_frame = true;
    }
    return dwarf_getcfi(table->debug_frame.dwarf);
}

/* The byte before counts too, since that is where a return to the code is looked up. */
static bool lies_in_code(const struct image *image, uint64_t address, const char *code, size_t size)
{
    for (size_t back = 0; back <= size; back++) {
        struct cursor bytes = image_bytes_at(image, address + 1 - back);
        if (bytes.left >= size && memcmp(bytes.at, code, size) == 0)
            return true;
    }
    return false;
}

/* The trampolines of arm64's vDSO, musl and Go have no usable entry, and are known by their call of
 * rt_sigreturn. The offsets are those of the registers in the kernel's struct rt_sigframe. */
static const struct cfi_rule *signal_rule(struct cfi_table *table, uint64_t address)
{
    static const uint8_t x86_64_order[] = {8, 9, 10, 11, 12, 13, 14, 15, 5,
                                           4, 6, 3,  1,  0,  2,  7,  16};
    const struct image *image = table->image;
    struct cfi_rule rule = {.cfa_register = table->abi->stack_pointer,
                            .return_address = (uint8_t)table->abi->return_address,
                            .is_signal = true};
    struct saved_register saved[CFI_REGISTERS];
    if (image->machine == MACHINE_ARM64 &&
        lies_in_code(image, address, "\x68\x11\x80\xd2\x01\x00\x00\xd4", 8)) {
        for (int i = 0; i < CFI_REGISTERS; i++)
            saved[rule.saved_count++] = (struct saved_register){
                .offset = ARM64_SIGNAL_REGISTERS + 8 * i, .number = (uint8_t)i};
        rule.pc_offset = ARM64_SIGNAL_REGISTERS + 8 * CFI_REGISTERS;
    } else if (image->machine == MACHINE_X86_64 &&
               lies_in_code(image, address, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9)) {
        for (int i = 0; i < (int)COUNT_OF(x86_64_order); i++)
            saved[rule.saved_count++] =
                (struct saved_register){.offset = 40 + 8 * i, .number = x86_64_order[i]};
    }
    return rule.saved_count ? keep_rule(table, rule, saved) : NULL;
}

/* Most linkers write no entry for a PLT, whose stubs leave the frame as the call made it. */
static const struct cfi_rule *stub_rule(struct cfi_table *table, uint64_t address)
{
    const struct symbol *symbol = symbols_at(table->image, address);
    if (!symbol || !symbol->name || !text_ends_with(symbol->name, "@plt"))
        return NULL;
    const struct cfi_abi *abi = table->abi;
    bool is_pushed = table->image->machine != MACHINE_ARM64;
    struct saved_register pushed = {.offset = -(int32_t)abi->word_size,
                                    .number = (uint8_t)abi->return_address};
    return keep_rule(table,
                     (struct cfi_rule){.cfa_register = abi->stack_pointer,
                                       .cfa_offset = is_pushed ? abi->word_size : 0,
                                       .keeps_link_register = !is_pushed,
                                       .return_address = pushed.number,
                                       .saved_count = is_pushed},
                     &pushed);
}

/* Go's tables give these a caller on x86, though they start a stack or have moved to another. */
static const struct cfi_rule *go_root_rule(const struct image *image, uint64_t address)
{
    static const struct cfi_rule outermost = {.is_outermost = true};
    static const char *const roots[] = {"runtime.goexit",    "runtime.mstart",
                                        "runtime.rt0_go",    "runtime.mcall",
                                        "runtime.morestack", "runtime.systemstack"};
    const struct symbol *symbol = image_go(image) ? symbols_at(image, address) : NULL;
    for (size_t i = 0; symbol && symbol->name && i < COUNT_OF(roots); i++)
        if (strcmp(symbol->name, roots[i]) == 0)
            return &outermost;
    return NULL;
}

static const struct cfi_rule *find_rule(struct cfi_table *table, uint64_t address)
{
    const struct cfi_rule *rule = signal_rule(table, address);
    if (!rule)
        rule = go_root_rule(table->image, address);
    if (!rule)
        rule = rule_from(table, table->eh_frame, address);
    if (!rule)
        rule = stub_rule(table, address);
    return rule ? rule : rule_from(table, debug_frame_of(table), address);
}

const struct cfi_rule *cfi_rule_at(struct cfi_table *table, uint64_t address)
{
    const struct cfi_rule *rule = map_get_pointer(&table->rules, address, 0);
    if (!rule && table->abi) {
        rule = find_rule(table, address);
        map_set_pointer(&table->rules, address, 0, rule ? rule : &no_rule);
    }
    return rule == &no_rule ? NULL : rule;
}

bool cfi_rule_is_signal(const struct cfi_rule *rule)
{
    return rule->is_signal;
}

uint64_t cfi_rule_frame_size(const struct cfi_table *table, const struct cfi_rule *rule)
{
    bool is_plain = !rule->cfa_expression.count && rule->cfa_register == table->abi->stack_pointer;
    return is_plain ? rule->cfa_offset : 0;
}

bool cfi_rule_is_outermost(const struct cfi_rule *rule)
{
    return rule->is_outermost;
}

bool cfi_rule_keeps_link_register(const struct cfi_rule *rule)
{
    return rule->keeps_link_register;
}

bool cfi_stack_read(struct cfi_stack *stack, uint64_t address, uint64_t *value)
{
    if (address < stack->address)
        return false;
    struct cursor word = cursor_from(stack->bytes, address - stack->address);
    *value = cursor_number(&word, stack->abi->word_size);
    stack->was_exceeded |= word.overrun;
    return !word.overrun;
}

/* arm64's kernel puts a frame record right above its rt_sigframe, and both hold the interrupted
 * frame pointer. They differ if large vector registers have made the first longer. */
static bool find_signal_frame(struct cfi_stack *stack, const struct cfi_frame *frame, uint64_t *cfa)
{
    unsigned pointer = stack->abi->frame_pointer;
    uint64_t recorded, saved;
    *cfa = frame->registers[pointer] - ARM64_SIGNAL_FRAME_SIZE;
    return cfi_frame_has(frame, pointer) &&
           cfi_stack_read(stack, frame->registers[pointer], &recorded) &&
           cfi_stack_read(stack, *cfa + ARM64_SIGNAL_REGISTERS + 8 * (uint64_t)pointer, &saved) &&
           recorded == saved;
}

static bool find_cfa(const struct cfi_rule *rule, struct cfi_stack *stack,
                     const struct cfi_frame *frame, uint64_t *cfa)
{
    if (rule->cfa_expression.count)
        return cfi_expression_evaluate(rule->cfa_expression, frame, 0, stack, cfa);
    if (cfi_frame_has(frame, rule->cfa_register)) {
        *cfa = frame->registers[rule->cfa_register] + rule->cfa_offset;
        return true;
    }
    /* A step by frame pointers loses arm64's stack pointer. But the frame pointer is the address at
     * which its own last value was saved. */
    unsigned pointer = stack->abi->frame_pointer;
    if (rule->pc_offset)
        return find_signal_frame(stack, frame, cfa);
    for (const struct saved_register *saved = rule->saved; saved < rule->saved + rule->saved_count;
         saved++)
        if (saved->number == pointer && !saved->is_value && !saved->expression.count) {
            *cfa = frame->registers[pointer] - (uint64_t)saved->offset;
            return cfi_frame_has(frame, pointer);
        }
    return false;
}

static void restore(const struct saved_register *saved, const struct cfi_frame *frame, uint64_t cfa,
                    struct cfi_stack *stack, struct cfi_frame *caller)
{
    uint64_t value = cfa + (uint64_t)saved->offset;
    bool is_known = !saved->expression.count ||
                    cfi_expression_evaluate(saved->expression, frame, cfa, stack, &value);
    /* An epilogue's rules go on naming the slots that it has popped, which the copy leaves out. */
    if (is_known && !saved->is_value && value < stack->address)
        return;
    if (is_known && (saved->is_value || cfi_stack_read(stack, value, &value)))
        cfi_frame_set(caller, saved->number, value);
    else
        caller->known &= ~(UINT32_C(1) << saved->number);
}

bool cfi_step(const struct cfi_rule *rule, struct cfi_stack *stack, struct cfi_frame *frame)
{
    uint64_t cfa;
    if (rule->is_outermost || !find_cfa(rule, stack, frame, &cfa))
        return false;
    const struct cfi_frame callee = *frame;
    cfi_frame_set(frame, stack->abi->stack_pointer, cfa);
    for (size_t i = 0; i < rule->saved_count; i++)
        restore(&rule->saved[i], &callee, cfa, stack, frame);
    if (rule->pc_offset)
        return cfi_stack_read(stack, cfa + (uint64_t)rule->pc_offset, &frame->pc);
    frame->pc = frame->registers[rule->return_address];
    return cfi_frame_has(frame, rule->return_address);
}

bool cfi_layout_at(struct cfi_table *table, uint64_t address, struct cfi_layout *layout)
{
    const struct cfi_rule *rule = map_get_pointer(&table->rules, address, 1);
    if (!rule && table->elf) {
        rule = rule_from(table, table->eh_frame, address);
        rule = rule ? rule : rule_from(table, debug_frame_of(table), address);
        map_set_pointer(&table->rules, address, 1, rule ? rule : &no_rule);
    }
    if (!rule || rule == &no_rule)
        return false;
    struct cfi_layout found = {(unsigned)rule->cfa_register, .cfa_offset = rule->cfa_offset};
    /* That of a PLT only adds to the stack pointer, by where in a stub it is. */
    if (rule->cfa_expression.count && table->abi) {
        struct cfi_frame frame = {0};
        cfi_frame_set(&frame, found.cfa_register = table->abi->stack_pointer, 0);
        cfi_frame_set(&frame, table->abi->return_address, address);
        if (!cfi_expression_evaluate(rule->cfa_expression, &frame, 0,
                                     &(struct cfi_stack){.abi = table->abi}, &found.cfa_offset))
            return false;
    } else if (rule->cfa_expression.count || rule->cfa_register >= CFI_REGISTERS) {
        return false;
    }
    *layout = found;
    for (const struct saved_register *saved = rule->saved; saved < rule->saved + rule->saved_count;
         saved++) {
        if (saved->is_value || saved->expression.count)
            continue;
        layout->saved |= UINT32_C(1) << saved->number;
        layout->offsets[saved->number] = saved->offset;
    }
    return true;
}
