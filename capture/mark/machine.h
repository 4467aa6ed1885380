/* What marking needs to know of an instruction set. */
#ifndef CAPTURE_MARK_MACHINE_H
#define CAPTURE_MARK_MACHINE_H

#include "image/go/marking.h"

enum step_kind {
    STEP_OTHER,
    STEP_CALL, /* these two are direct, unconditional, and of a size that can be retargeted */
    STEP_JUMP,
    STEP_CONSTANT,
    STEP_LOAD, /* these two move 64 bits, at a fixed offset from a register */
    STEP_STORE,
};

/* An instruction. Registers have the numbers that encode them. */
struct step {
    uint64_t address;
    uint64_t value; /* the target, constant or offset */
    enum step_kind kind;
    uint8_t size;
    uint8_t data, base;
};

enum {
    MAX_CONDITIONS = 2
};

/* A stub spells the id of the goroutine in register `g` if each condition holds. */
struct stub_plan {
    uint64_t target;
    uint8_t g;
    size_t condition_count;
    struct {
        uint8_t in_register, value;
    } conditions[MAX_CONDITIONS];
};

/* Offsets in runtime.g. */
struct g_fields {
    uint64_t id;
    uint64_t stop_count; /* 0 if this runtime keeps none */
};

/* Code being written, to run at `address`. */
struct assembly {
    uint64_t address;
    struct buffer code;
};

static inline uint64_t assembly_here(const struct assembly *assembly)
{
    return assembly->address + assembly->code.size;
}

struct mark_machine {
    uint64_t reach;       /* of a direct branch, either way */
    uint64_t page_size;   /* the largest that a kernel may use */
    uint8_t arguments[3]; /* the first registers of Go's calling convention */
    uint8_t gogo_g;       /* holds the goroutine when runtime.gogo jumps to gogo */
    uint8_t stack_pointer;
    uint8_t slot_size;
    uint8_t branch_size, instruction_alignment;

    /* Decodes the start of `code`. Returns false if it is no instruction. */
    bool (*decode)(struct cursor code, uint64_t address, struct step *step);
    /* Whether `branch_size` bytes would be a call or jump to `target`, if an instruction started
     * there. It is quick. */
    bool (*may_branch_to)(const uint8_t *bytes, uint64_t address, uint64_t target);
    /* Changes the target of the call or jump in `bytes`. */
    void (*retarget)(uint8_t *bytes, uint64_t address, uint64_t target);
    /* Writes a stub that uses the tables at `tables`. Returns where it reads a later byte. */
    uint64_t (*write_stub)(struct assembly *assembly, const struct stub_plan *plan,
                           struct g_fields fields, uint64_t tables);
    /* Writes one slot of a table: a jump to `target`. */
    void (*write_slot)(struct assembly *assembly, uint64_t target);
};

extern const struct mark_machine mark_amd64, mark_arm64;

#endif
