/* Call frame information: the rules by which a frame's registers and stack give its caller's. They
 * come from .eh_frame or .debug_frame, through libdw. A table is not safe from several threads. */
#ifndef IMAGE_DWARF_CFI_H
#define IMAGE_DWARF_CFI_H

#include "image/image.h"

enum {
    CFI_REGISTERS = 32
};

/* The DWARF numbers of a machine's registers. */
struct cfi_abi {
    unsigned word_size;
    unsigned stack_pointer, frame_pointer;
    unsigned return_address; /* on x86 it holds the frame's own address; on arm64, it is x30 */
};

/* NULL for a machine that cannot be unwound. */
const struct cfi_abi *cfi_abi_of(enum machine machine);

struct cfi_frame {
    uint64_t pc;
    uint64_t registers[CFI_REGISTERS]; /* by DWARF number */
    uint32_t known;                    /* a bit for each of them */
};

static inline bool cfi_frame_has(const struct cfi_frame *frame, uint64_t number)
{
    return number < CFI_REGISTERS && frame->known >> number & 1;
}

static inline void cfi_frame_set(struct cfi_frame *frame, unsigned number, uint64_t value)
{
    frame->registers[number] = value;
    frame->known |= UINT32_C(1) << number;
}

/* The only memory that the rules can read: a copy of the top of a thread's stack. */
struct cfi_stack {
    const struct cfi_abi *abi;
    uint64_t address;
    struct cursor bytes;
    bool was_exceeded; /* a read went past its end */
};

bool cfi_stack_read(struct cfi_stack *stack, uint64_t address, uint64_t *value);

struct cfi_table;
struct cfi_rule;

/* The image must outlive the table. */
struct cfi_table *cfi_table_new(const struct image *image);
void cfi_table_free(struct cfi_table *table);
/* The rule at a link address, or NULL. For a caller's frame, pass its return address less one. The
 * rule is cached, and lives as long as the table. */
const struct cfi_rule *cfi_rule_at(struct cfi_table *table, uint64_t address);

/* The frame is a signal's trampoline, so its caller was interrupted, and made no call. */
bool cfi_rule_is_signal(const struct cfi_rule *rule);
/* The frame starts a thread, and has no caller. */
bool cfi_rule_is_outermost(const struct cfi_rule *rule);
/* The return address has not left its register, as in a leaf function on arm64. */
bool cfi_rule_keeps_link_register(const struct cfi_rule *rule);
/* The bytes from the stack pointer to the caller's; 0 if the rule goes by another register. */
uint64_t cfi_rule_frame_size(const struct cfi_table *table, const struct cfi_rule *rule);
/* Turns `frame` into its caller's. Returns false if the rule needs something that is not known. */
bool cfi_step(const struct cfi_rule *rule, struct cfi_stack *stack, struct cfi_frame *frame);

/* A rule as a debugger reads it from the file, with none of our corrections. */
struct cfi_layout {
    unsigned cfa_register;
    uint64_t cfa_offset;
    uint32_t saved;                 /* a bit for each register that is in the frame */
    int32_t offsets[CFI_REGISTERS]; /* of those, from the canonical frame address */
};

/* Returns false if the file has no rule there, or one that reads memory. It knows 32-bit Arm
 * too. */
bool cfi_layout_at(struct cfi_table *table, uint64_t address, struct cfi_layout *layout);

#endif
