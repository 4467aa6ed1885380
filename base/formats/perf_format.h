/* The parts of the perf.data layout that <linux/perf_event.h> lacks. */
#ifndef BASE_FORMATS_PERF_FORMAT_H
#define BASE_FORMATS_PERF_FORMAT_H

#include <linux/perf_event.h>
#include <stdint.h>

#define PERF_MAGIC "PERFILE2"

struct perf_section {
    uint64_t offset, size;
};

/* The pipe form stops after `size`. */
struct perf_file_header {
    char magic[8];
    uint64_t size, attr_size;
    struct perf_section attrs, data, event_types;
    uint64_t features[4];
};

/* Records that the recorder writes itself. */
enum perf_user_record {
    PERF_USER_ATTR = 64,
    PERF_USER_EVENT_TYPE,
    PERF_USER_TRACING_DATA,
    PERF_USER_BUILD_ID,
    PERF_USER_FINISHED_ROUND,
    PERF_USER_ID_INDEX,
    PERF_USER_AUXTRACE_INFO,
    PERF_USER_AUXTRACE,
    PERF_USER_AUXTRACE_ERROR,
    PERF_USER_THREAD_MAP,
    PERF_USER_CPU_MAP,
    PERF_USER_STAT_CONFIG,
    PERF_USER_STAT,
    PERF_USER_STAT_ROUND,
    PERF_USER_EVENT_UPDATE,
    PERF_USER_TIME_CONV,
    PERF_USER_FEATURE,
    PERF_USER_COMPRESSED,
    PERF_USER_FINISHED_INIT,
    PERF_USER_COMPRESSED2,
};

enum perf_feature {
    PERF_FEATURE_TRACING_DATA = 1,
    PERF_FEATURE_BUILD_ID,
    PERF_FEATURE_HOSTNAME,
    PERF_FEATURE_OSRELEASE,
    PERF_FEATURE_VERSION,
    PERF_FEATURE_ARCH,
    PERF_FEATURE_NRCPUS,
    PERF_FEATURE_CPUDESC,
    PERF_FEATURE_CPUID,
    PERF_FEATURE_TOTAL_MEM,
    PERF_FEATURE_CMDLINE,
    PERF_FEATURE_EVENT_DESC,
    PERF_FEATURE_PMU_MAPPINGS = 16,
    PERF_FEATURE_AUXTRACE = 18,
    PERF_FEATURE_CLOCKID = 23,
    PERF_FEATURE_DIR_FORMAT,
    PERF_FEATURE_BPF_PROG_INFO,
    PERF_FEATURE_COMPRESSED = 27,
    PERF_FEATURE_CLOCK_DATA = 29,
    PERF_FEATURE_JIT_FILES = 250, /* ours (image/jit/jit_file.h); perf skips it */
    PERF_FEATURE_LIMIT = 256,
};

enum perf_auxtrace_kind {
    PERF_AUXTRACE_KIND_PT = 1,
    PERF_AUXTRACE_KIND_CORESIGHT = 3,
};

/* `size` bytes of trace follow, outside `header.size`. */
struct perf_auxtrace_record {
    struct perf_event_header header;
    uint64_t size, offset, reference;
    uint32_t index, tid, cpu, reserved;
};

/* The 64-bit words of an Intel PT AUXTRACE_INFO record. Older files have fewer. */
enum perf_pt_info_word {
    PERF_PT_PMU_TYPE,
    PERF_PT_TIME_SHIFT,
    PERF_PT_TIME_MULT,
    PERF_PT_TIME_ZERO,
    PERF_PT_HAS_TIME_ZERO,
    PERF_PT_TSC_BIT,
    PERF_PT_NORETCOMP_BIT,
    PERF_PT_SWITCH_SOURCE,
    PERF_PT_SNAPSHOT_MODE,
    PERF_PT_PER_CPU,
    PERF_PT_MTC_BIT,
    PERF_PT_MTC_PERIOD_BITS,
    PERF_PT_TSC_CTC_NUMERATOR,
    PERF_PT_TSC_CTC_DENOMINATOR,
    PERF_PT_CYC_BIT,
    PERF_PT_NON_TURBO_RATIO,
    PERF_PT_FILTER_LENGTH,
    PERF_PT_INFO_WORDS,
};

/* The CPU description of an emulated recording starts with this. So does the name in a COMM record
 * for pid and tid 0 that comes first in the data, which survives a cut. */
#define PERF_EMULATED_LABEL "QEMU emulation"

/* From a hardware counter to perf's clock. */
struct time_conversion {
    uint64_t shift, mult, zero; /* `mult` is 0 when the recording has no conversion */
    uint64_t cycles, mask;      /* `mask` is 0 unless the counter is shorter than 64 bits */
};

static inline uint64_t time_from_counter(const struct time_conversion *conversion, uint64_t counter)
{
    if (conversion->mask)
        counter = conversion->cycles + ((counter - conversion->cycles) & conversion->mask);
    unsigned shift = conversion->shift & 63;
    uint64_t remainder = counter & ((UINT64_C(1) << shift) - 1);
    return conversion->zero + (counter >> shift) * conversion->mult +
           (remainder * conversion->mult >> shift);
}

#endif
