/* Reads backward from the branch, over straight-line code. x86 cannot be decoded backward, so its
 * bytes are matched first, and a match counts if decoding from there arrives at the branch. */
#include "image/isa/stack_moves.h"

#include "base/memory.h"

enum {
    /* In bytes. Between each pair lie the registers that a switch saves or restores. */
    LOAD_TO_BRANCH = 128,
    SAVE_TO_LOAD = 192,
    X86_RBX = 3,
    X86_RSP = 4,
    X86_RBP = 5,
    X86_RIP = 16,
    A64_FRAME_POINTER = 29,
    A64_SP = 31,
};

enum stack_use {
    USE_NONE,
    USE_LOAD,
    USE_RESTORE, /* an epilogue takes the stack pointer from its own frame */
    USE_SAVE,
};

/* dl_runtime_resolve, and functions that realign their stack, keep their frame in %rbx. */
static enum stack_use x86_load_from(unsigned source)
{
    return source == X86_RSP || source == X86_RBP || source == X86_RBX ? USE_RESTORE : USE_LOAD;
}

/* Four bytes can be read at `bytes`. */
static enum stack_use x86_use(const uint8_t *bytes)
{
    enum {
        LEAVE = 0xc9,
        MOV_STORE = 0x89,
        MOV_LOAD = 0x8b,
        LEA = 0x8d
    };
    unsigned rex = bytes[0], opcode = bytes[1], modrm = bytes[2];
    if (rex == LEAVE)
        return USE_RESTORE;
    if ((rex & 0xf8) != 0x48 || (opcode != MOV_STORE && opcode != MOV_LOAD && opcode != LEA))
        return USE_NONE;
    unsigned mode = modrm >> 6, reg = (modrm >> 3 & 7) | (rex & 4) << 1;
    unsigned other = (mode != 3 && (modrm & 7) == X86_RSP ? bytes[3] : modrm) & 7;
    other = !mode && other == X86_RBP ? X86_RIP : other | (rex & 1) << 3;
    if (opcode == MOV_STORE && reg == X86_RSP)
        return mode == 3 && other == X86_RBP ? USE_NONE : USE_SAVE;
    if (opcode == MOV_STORE)
        return mode == 3 && other == X86_RSP ? x86_load_from(reg) : USE_NONE;
    if (reg != X86_RSP)
        return other == X86_RSP && reg != X86_RBP && (opcode == LEA || mode == 3) ? USE_SAVE
                                                                                  : USE_NONE;
    if (opcode == LEA)
        return other == X86_RSP ? USE_NONE : USE_RESTORE;
    return mode != 3 && other == X86_RBX ? USE_LOAD : x86_load_from(other);
}

/* MOV to or from SP is an ADD of nothing. */
static enum stack_use a64_use(const uint8_t *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    unsigned target = word & 31, source = word >> 5 & 31;
    bool adds_constant = (word & 0xbf800000) == 0x91000000;
    if (!adds_constant || (target == A64_SP) == (source == A64_SP))
        return USE_NONE;
    if (source == A64_SP)
        return target == A64_FRAME_POINTER ? USE_NONE : USE_SAVE;
    return source == A64_FRAME_POINTER ? USE_RESTORE : USE_LOAD;
}

static enum stack_use use_at(enum isa isa, const uint8_t *bytes)
{
    return isa == ISA_A64 ? a64_use(bytes) : x86_use(bytes);
}

/* Whether flow can run straight from `start` to `end`, with no epilogue on the way. */
static bool runs_straight(enum isa isa, struct cursor code, size_t start, size_t end)
{
    for (struct instruction instruction; start < end; start += instruction.size) {
        if (use_at(isa, code.at + start) == USE_RESTORE ||
            !instruction_decode(isa, cursor_from(code, start), 0, &instruction))
            return false;
        if (instruction.branch != BRANCH_NONE && instruction.branch != BRANCH_SYSCALL &&
            !instruction.conditional)
            return false;
    }
    return start == end;
}

/* Looks for a use in the `reach` bytes before `*offset`, and moves that to it. */
static inline bool find_use(enum isa isa, struct cursor code, size_t *offset, size_t reach,
                            enum stack_use wanted)
{
    size_t end = *offset, step = isa == ISA_A64 ? 4 : 1;
    for (size_t at = end, first = end - LESSER(end, reach); at >= first + step;) {
        at -= step;
        if (use_at(isa, code.at + at) == wanted && runs_straight(isa, code, at, end)) {
            *offset = at;
            return true;
        }
    }
    return false;
}

enum stack_move stack_move_before(const struct image *image, enum isa isa, uint64_t branch)
{
    if ((isa != ISA_X86_64 && isa != ISA_A64) || image_go(image))
        return STACK_KEPT;
    size_t count, offset = 0;
    for (const struct image_segment *segment = image_segments(image, &count); count--; segment++)
        if (branch - segment->address < segment->size)
            offset = LESSER(branch - segment->address, LOAD_TO_BRANCH + SAVE_TO_LOAD);
    uint8_t bytes[LOAD_TO_BRANCH + SAVE_TO_LOAD + 4];
    struct cursor before = image_bytes_at(image, branch - offset);
    if (!offset || before.left < offset)
        return STACK_KEPT;
    memcpy(bytes, before.at, offset);
    memset(bytes + offset, 0, 4);
    struct cursor code = cursor_of(bytes, offset);
    if (!find_use(isa, code, &offset, LOAD_TO_BRANCH, USE_LOAD))
        return STACK_KEPT;
    return find_use(isa, code, &offset, SAVE_TO_LOAD, USE_SAVE) ? STACK_SWAPPED : STACK_LOADED;
}
