/* What marking needs to know of an instruction set. */
#ifndef IMAGE_MARK_MACHINE_H
#define IMAGE_MARK_MACHINE_H

#include "image/go/marking.h"

enum step_kind {
    STEP_OTHER,
    STEP_CALL, /* these two are direct, unconditional, and of a size that can be retargeted */
    STEP_JUMP,
    STEP_CONSTANT,
    STEP_LOAD, /* these two move 64 bits, at a fixed offset from a register */
    STEP_STORE,
    STEP_SWAP, /* ends a 32-bit compare-and-swap from `expected` to `data`, at `base` + `value` */
};

/* An instruction. Registers have the numbers that encode them. */
struct step {
    uint64_t address;
    uint64_t value; /* the target, constant or offset */
    enum step_kind kind;
    uint8_t size;
    uint8_t data, base, expected;
};

enum {
    MAX_CONDITIONS = 2
};

/* A stub spells the id of the goroutine in register `g` if each condition holds. */
struct stub_plan {
    uint64_t target;
    bool has_detours; /* so it leaves for an address in a register, and not always for `target` */
    uint8_t g;
    size_t condition_count;
    struct {
        uint8_t in_register, value;
    } conditions[MAX_CONDITIONS];
};

/* Offsets in runtime.g. */
struct g_fields {
    uint64_t id, status;
    uint64_t stop_count; /* 0 if this runtime keeps none */
};

/* Where the strings are, from the pointer that sets a goroutine's labels. Before Go 1.24 that leads
 * to a map, and only a map with one bucket can be read; since then it leads to a slice. */
struct label_layout {
    bool is_map;
    uint8_t max_count;      /* of labels that are spelled */
    uint8_t count_past_max; /* how many are if there are more */
    uint8_t value_offset;   /* from a key to its value */
    uint8_t rewind;         /* twice that, less the way from a key to the next */
};

/* Offsets in a map of that time, and in its bucket. */
enum {
    MAP_BUCKETS = 16,
    BUCKET_KEYS = 8,
};

/* Where inlining left no call to retarget, one instruction makes way for a jump to a detour. The
 * detour runs it, has a stub spell the goroutine that it wrote to, and jumps back with every
 * register as it should be. After a swap, it spells only if that succeeded and `plan` agrees. */
struct detour {
    struct step step;     /* a swap of g's status, or the store of its id */
    const uint8_t *bytes; /* of that instruction */
    int64_t g_offset;     /* the goroutine is this far from the step's base */
    const struct stub_plan *plan;
    uint64_t spelling; /* of the stub */
};

/* Places in a stub. */
struct stub_labels {
    uint64_t spelling; /* after the conditions */
    uint64_t later_byte;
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

    /* Decodes what is `offset` bytes into a function's `code`. Returns false if it is no
     * instruction. */
    bool (*decode)(struct cursor code, size_t offset, uint64_t address, struct step *step);
    /* Whether `branch_size` bytes would be a call or jump to `target`, if an instruction started
     * there. It is quick. */
    bool (*may_branch_to)(const uint8_t *bytes, uint64_t address, uint64_t target);
    /* Changes the target of the call or jump in `bytes`. */
    void (*retarget)(uint8_t *bytes, uint64_t address, uint64_t target);
    /* Replaces the instruction of `size` bytes at `bytes` by a jump to `target`. */
    void (*displace)(uint8_t *bytes, size_t size, uint64_t address, uint64_t target);
    /* Writes a stub that uses the tables at `tables`. */
    struct stub_labels (*write_stub)(struct assembly *assembly, const struct stub_plan *plan,
                                     struct g_fields fields, uint64_t tables);
    /* Writes the stub that spells the labels in the first argument. Returns where a slot that is
     * not the last goes on. */
    uint64_t (*write_label_stub)(struct assembly *assembly, const struct label_layout *layout,
                                 uint64_t tables);
    void (*write_detour)(struct assembly *assembly, const struct detour *detour);
    /* Writes one slot of a table: a jump to `target`. */
    void (*write_slot)(struct assembly *assembly, uint64_t target);
    /* Writes one that leaves a stub that has detours. */
    void (*write_exit_slot)(struct assembly *assembly);
};

extern const struct mark_machine mark_amd64, mark_arm64;

#endif
