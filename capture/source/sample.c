/* Samples with call stacks, for a machine that has no trace hardware. */
#include "base/memory.h"
#include "capture/source/source.h"

#include <asm/perf_regs.h>
#include <inttypes.h>

#define BIT(number) (UINT64_C(1) << (number))

#ifdef __aarch64__
#define UNWINDING_REGISTERS (BIT(PERF_REG_ARM64_MAX) - 1)
#else
/* The kernel refuses to sample these four segment registers. */
#define UNWINDING_REGISTERS                                                                        \
    ((BIT(PERF_REG_X86_64_MAX) - 1) &                                                              \
     ~(BIT(PERF_REG_X86_DS) | BIT(PERF_REG_X86_ES) | BIT(PERF_REG_X86_FS) | BIT(PERF_REG_X86_GS)))
#endif

/* The frequencies are primes, so as not to beat with the program's own timers. */
enum {
    DEFAULT_FREQUENCY = 3989,
    DWARF_FREQUENCY = 997, /* each sample has kilobytes of stack */
    DEFAULT_STACK_BYTES = 8192,
};

static void use_timer(struct perf_event_attr *attr, uint64_t frequency)
{
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_CPU_CLOCK;
    attr->sample_period = 1000000000 / frequency;
}

/* Only the processor's own counters can take its branch records. */
static void use_cycles_with_branches(struct perf_event_attr *attr, uint64_t frequency)
{
    attr->type = PERF_TYPE_HARDWARE;
    attr->config = PERF_COUNT_HW_CPU_CYCLES;
    attr->freq = true;
    attr->sample_freq = frequency;
    attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
    attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK |
                               PERF_SAMPLE_BRANCH_NO_CYCLES | PERF_SAMPLE_BRANCH_NO_FLAGS |
                               PERF_SAMPLE_BRANCH_HW_INDEX;
}

static void copy_stack(struct perf_event_attr *attr, uint64_t bytes)
{
    attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->sample_regs_user = UNWINDING_REGISTERS;
    attr->sample_stack_user = bytes ? (uint32_t)(bytes + 7) & ~7u : DEFAULT_STACK_BYTES;
    attr->exclude_callchain_user = true;
}

bool source_configure_sample(struct source *source, const struct record_options *options,
                             struct error *error)
{
    uint64_t limit = GREATER(host_max_sample_rate(), 1);
    uint64_t usual = options->call_graph == CALL_GRAPH_DWARF ? DWARF_FREQUENCY : DEFAULT_FREQUENCY;
    uint64_t frequency = options->frequency ? options->frequency : LESSER(usual, limit);
    if (frequency > limit) {
        error_format(error, "the kernel allows %" PRIu64 " samples a second, not %" PRIu64, limit,
                     frequency);
        return error_hint(error, "lower -F, or raise kernel.perf_event_max_sample_rate");
    }
    struct perf_event_attr *attr = &source->attr;
    attr->sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
    attr->exclude_callchain_kernel = !options->kernel;
    if (options->call_graph == CALL_GRAPH_LBR)
        use_cycles_with_branches(attr, frequency);
    else
        use_timer(attr, frequency);
#ifdef __aarch64__
    /* A leaf function's caller is in the link register, and in no frame. */
    attr->sample_type |= PERF_SAMPLE_REGS_USER;
    attr->sample_regs_user = BIT(PERF_REG_ARM64_LR);
#endif
    if (options->call_graph == CALL_GRAPH_DWARF)
        copy_stack(attr, options->call_graph_limit);
    else
        attr->sample_max_stack = (uint16_t)options->call_graph_limit;
    source->name =
        xasprintf("%s%s", attr->freq ? "cycles" : "cpu-clock", options->kernel ? "" : ":u");
    return true;
}
