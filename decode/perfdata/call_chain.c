#include "decode/perfdata/call_chain.h"

#include "base/memory.h"

enum {
    NONE = CFI_REGISTERS,
    BRANCH_SIZE = sizeof(struct perf_branch_entry),
};

/* The DWARF number of each register, in the order of the kernel's <asm/perf_regs.h>. arm64's two
 * orders are the same. */
static const uint8_t x86_numbers[] = {0, 3, 1, 2, 6, 7, 5, 4, 8};
static const uint8_t x86_64_numbers[] = {0,    3,    2,    1,    4, 5, 6,  7,  16, NONE, NONE, NONE,
                                         NONE, NONE, NONE, NONE, 8, 9, 10, 11, 12, 13,   14,   15};

static unsigned dwarf_number(enum machine machine, unsigned index)
{
    if (machine == MACHINE_ARM64)
        return LESSER(index, NONE);
    if (machine == MACHINE_X86)
        return index < COUNT_OF(x86_numbers) ? x86_numbers[index] : NONE;
    return index < COUNT_OF(x86_64_numbers) ? x86_64_numbers[index] : NONE;
}

static unsigned pc_index(enum machine machine)
{
    return machine == MACHINE_ARM64 ? 32 : machine == MACHINE_ARM ? 15 : 8;
}

/* On x86 and arm64, the stack pointer comes just before the program counter. */
static uint64_t pc_and_stack_mask(enum machine machine)
{
    return UINT64_C(3) << (pc_index(machine) - 1);
}

enum call_graph call_graph_of(const struct perf_event_attr *attr, enum machine machine)
{
    uint64_t fields = attr->sample_type, needed = pc_and_stack_mask(machine);
    if (fields & PERF_SAMPLE_STACK_USER && fields & PERF_SAMPLE_REGS_USER && cfi_abi_of(machine) &&
        (attr->sample_regs_user & needed) == needed)
        return CALL_GRAPH_DWARF;
    if (fields & PERF_SAMPLE_BRANCH_STACK &&
        attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
        return CALL_GRAPH_LBR;
    return fields & PERF_SAMPLE_CALLCHAIN && !attr->exclude_callchain_user
               ? CALL_GRAPH_FRAME_POINTERS
               : CALL_GRAPH_NONE;
}

/* Returns how many of the addresses are not the user's. */
static size_t read_kernel_chain(struct call_chain *chain, struct cursor entries, bool is_user)
{
    size_t kernel_length = 0;
    bool is_exact = true, is_guest = false, has_user_marker = false;
    while (entries.left) {
        uint64_t address = cursor_u64(&entries);
        if (address >= (uint64_t)PERF_CONTEXT_MAX) {
            if (has_user_marker) /* the last one; this is junk from a false frame pointer */
                break;
            is_exact = true;
            is_user = has_user_marker = address == (uint64_t)PERF_CONTEXT_USER;
            is_guest = address <= (uint64_t)PERF_CONTEXT_GUEST;
        } else if ((address || !is_exact) && !is_guest) {
            vector_push(&chain->addresses, address - !is_exact);
            kernel_length = is_user ? kernel_length : chain->addresses.count;
            is_exact = false;
        }
    }
    return kernel_length;
}

/* Each branch is a call that has not returned. The last one's target stands in for the place in
 * user code only if the kernel's chain lacks that, since a PLT stub or a tail call moves on. */
static void read_branches(struct call_chain *chain, struct cursor branches, size_t kernel_length)
{
    if (!branches.left)
        return;
    struct cursor target = cursor_from(branches, offsetof(struct perf_branch_entry, to));
    if (chain->addresses.count == kernel_length)
        vector_push(&chain->addresses, cursor_u64(&target));
    chain->addresses.count = kernel_length + 1;
    while (branches.left) {
        struct cursor branch = cursor_take(&branches, BRANCH_SIZE);
        uint64_t call = cursor_u64(&branch);
        if (call)
            vector_push(&chain->addresses, call);
    }
}

static struct user_state read_user_state(enum machine machine, const struct perf_sample *sample)
{
    struct user_state user = {.machine = sample->is_32_bit ? machine_32_bit(machine) : machine,
                              .stack = sample->user_stack,
                              .is_stack_cut = sample->is_stack_cut};
    struct cursor values = sample->user_registers;
    for (uint64_t mask = sample->event->attr.sample_regs_user; mask; mask &= mask - 1) {
        unsigned index = (unsigned)__builtin_ctzll(mask);
        uint64_t value = cursor_u64(&values) & (sample->is_32_bit ? UINT32_MAX : UINT64_MAX);
        if (index == pc_index(machine))
            user.frame.pc = value;
        if (dwarf_number(user.machine, index) != NONE)
            cfi_frame_set(&user.frame, dwarf_number(user.machine, index), value);
    }
    return user;
}

void call_chain_read(struct call_chain *chain, enum machine machine, uint16_t misc,
                     const struct perf_sample *sample, struct sideband_event *event)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    bool is_user = (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
    chain->addresses.count = 0;
    event->kernel_length = read_kernel_chain(chain, sample->chain, is_user);
    if (!chain->addresses.count) {
        vector_push(&chain->addresses, sample->ip);
        event->kernel_length = !is_user;
    }
    enum call_graph graph = call_graph_of(attr, machine);
    if (graph == CALL_GRAPH_LBR) {
        read_branches(chain, sample->branches, event->kernel_length);
    } else if (sample->user_registers.left) {
        chain->user = read_user_state(machine, sample);
        chain->user.has_stack = graph == CALL_GRAPH_DWARF;
        if (graph != CALL_GRAPH_NONE && cfi_abi_of(chain->user.machine))
            event->user = &chain->user;
        else if (attr->sample_type & PERF_SAMPLE_STACK_USER && chain->user.frame.pc &&
                 chain->addresses.count == event->kernel_length)
            vector_push(&chain->addresses, chain->user.frame.pc);
    }
    event->chain = chain->addresses.items;
    event->chain_length = chain->addresses.count;
}

void call_chain_free(struct call_chain *chain)
{
    vector_free(&chain->addresses);
}
