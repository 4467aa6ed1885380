/* Arm CoreSight: ETMv3, PTM, ETMv4 and ETE, through the cs_etm driver. */
#include "base/memory.h"
#include "capture/source/source.h"
#include "capture/system/system_file.h"

#include <inttypes.h>

#define MAGIC(byte) (UINT64_C(0x0101010101010101) * (byte))

enum {
    HEADER_VERSION = 1,    /* perf 6.1 reads no later one */
    LEGACY_TRACE_IDS = 48, /* the even ones from 0x10 that are not reserved */
    CONFIG_BRANCH_BROADCAST = 1 << 3,
    CONFIG_CYCLES = 1 << 4,
    CONFIG_CONTEXT_ID = 1 << 6,
    CONFIG_VMID_FROM_CONTEXT_ID = 1 << 7 | 1 << 15,
    CONFIG_TIMESTAMPS = 1 << 11,
    CONFIG_RETURN_STACK = 1 << 12,
};

/* Returns -1 if the CPU's trace unit has no such register. */
static int64_t read_register(const struct source *source, int32_t cpu, const char *name)
{
    return system_file_number(16, -1, "%s/cpu%d/%s", source->pmu.folder, cpu, name);
}

static bool is_etm4(const struct source *source, int32_t cpu)
{
    return read_register(source, cpu, "trcidr/trcidr0") >= 0;
}

/* At EL2 the kernel keeps the thread id in CONTEXTIDR_EL2, which the trace carries as a VMID. */
static bool kernel_is_at_el2(const struct pmu *pmu)
{
    uint64_t bits = pmu_term_bits(pmu, "contextid2");
    return bits && bits == pmu_term_bits(pmu, "contextid");
}

static bool has_timestamps(const struct source *source, int32_t cpu)
{
    if (is_etm4(source, cpu))
        return read_register(source, cpu, "trcidr/trcidr0") >> 24 & 0x1f;
    return read_register(source, cpu, "mgmt/etmccer") >> 22 & 1;
}

static bool has_thread_ids(const struct source *source, int32_t cpu)
{
    if (!is_etm4(source, cpu))
        return false;
    int64_t sizes = read_register(source, cpu, "trcidr/trcidr2");
    if (kernel_is_at_el2(&source->pmu))
        return sizes >> 29 & 3 && (sizes >> 10 & 0x1f) >= 4;
    return (sizes >> 5 & 0x1f) == 4;
}

static bool has_cycle_counts(const struct source *source, int32_t cpu)
{
    return !is_etm4(source, cpu) || read_register(source, cpu, "trcidr/trcidr0") >> 7 & 1;
}

static bool every_cpu(const struct source *source, bool (*has)(const struct source *, int32_t))
{
    VECTOR_EACH (cpu, &source->cpus.ids)
        if (!has(source, *cpu))
            return false;
    return true;
}

static bool keep_traceable_cpus(struct source *source, struct warnings *warnings,
                                struct error *error)
{
    for (size_t i = source->cpus.ids.count; i--;) {
        int32_t cpu = source->cpus.ids.items[i];
        if (is_etm4(source, cpu) || read_register(source, cpu, "mgmt/etmidr") >= 0)
            continue;
        warnings_add(warnings, "keep the program on the other CPUs with taskset",
                     "CPU %d has no CoreSight trace unit: what runs there is not traced", cpu);
        vector_remove(&source->cpus.ids, i);
    }
    if (source->cpus.ids.count)
        return true;
    error_format(error, "none of these CPUs has a CoreSight trace unit");
    return error_hint(error, "load its driver: sudo modprobe coresight-etm4x");
}

/* With no name, the kernel chooses for each CPU: its TRBE, or else the nearest ETR. */
static bool choose_sink(struct source *source, const char *name, struct error *error)
{
    const struct pmu *pmu = &source->pmu;
    struct name_list sinks = system_folder_list("%s/sinks", pmu->folder);
    int64_t id = name ? system_file_number(16, -1, "%s/sinks/%s", pmu->folder, name) : 0;
    bool chosen = sinks.names.count && id >= 0 &&
                  (!name || pmu_set_term(pmu, &source->config, "sinkid", (uint64_t)id));
    if (!sinks.names.count) {
        error_format(error, "CoreSight has no sink to put the trace in");
        error_add_hint(error, "load a driver: sudo modprobe -a coresight-tmc coresight-trbe");
    } else if (!chosen) {
        char *joined = name_list_joined(&sinks);
        error_format(error, "cannot choose the CoreSight sink '%s'", name);
        error_add_hint(error, "the sinks are: %s", joined);
        free(joined);
    }
    name_list_free(&sinks);
    return chosen;
}

/* The driver withholds thread ids if the traced thread is in one, wherever the recorder is. */
static bool has_own_pid_namespace(const struct record_options *options)
{
    bool has = host_has_own_pid_namespace();
    VECTOR_EACH (pid, &options->pids) {
        char *path = xasprintf("/proc/%" PRIu64 "/status", *pid);
        char *ids = system_file_field(path, "NSpid"); /* one for each namespace */
        has |= strchr(ids, '\t') != NULL;
        free(ids);
        free(path);
    }
    return has;
}

bool source_configure_coresight(struct source *source, const struct record_options *options,
                                struct warnings *warnings, struct error *error)
{
    const struct pmu *pmu = &source->pmu;
    struct pmu_config *config = &source->config;
    if (!keep_traceable_cpus(source, warnings, error) || !choose_sink(source, options->sink, error))
        return false;
    if (options->timing != TIMING_NONE &&
        !(every_cpu(source, has_timestamps) && pmu_set_term(pmu, config, "timestamp", 1)))
        warnings_add(warnings, NULL,
                     "the trace units have no timestamps: calls will have no times");
    if (options->timing == TIMING_FINE && every_cpu(source, has_cycle_counts))
        pmu_set_term(pmu, config, "cycacc", 1);
    bool is_contained = has_own_pid_namespace(options);
    if (host_has_own_pid_namespace() || !every_cpu(source, has_thread_ids) ||
        !pmu_set_term(pmu, config, "contextid", 1) || is_contained)
        warnings_add(warnings, is_contained ? "run the container with --pid=host" : NULL,
                     "the trace will carry no thread ids: threads are told apart by time alone");
    return pmu_set_terms(pmu, config, options->terms, error);
}

/* TRCCONFIGR, as the driver will set it. */
static uint64_t etm4_configuration(const struct source *source, int32_t cpu)
{
    const struct pmu *pmu = &source->pmu;
    const struct pmu_config *config = &source->config;
    const char *el1_term = kernel_is_at_el2(pmu) ? "contextid1" : "contextid";
    bool has_return_stack = read_register(source, cpu, "trcidr/trcidr0") >> 9 & 1;
    return (pmu_term(pmu, config, "branch_broadcast") ? CONFIG_BRANCH_BROADCAST : 0) |
           (pmu_term(pmu, config, "cycacc") ? CONFIG_CYCLES : 0) |
           (pmu_term(pmu, config, el1_term) ? CONFIG_CONTEXT_ID : 0) |
           (pmu_term(pmu, config, "contextid2") ? CONFIG_VMID_FROM_CONTEXT_ID : 0) |
           (pmu_term(pmu, config, "timestamp") ? CONFIG_TIMESTAMPS : 0) |
           (pmu_term(pmu, config, "retstack") && has_return_stack ? CONFIG_RETURN_STACK : 0);
}

static void describe_cpu(const struct source *source, int32_t cpu, struct buffer *out)
{
    static const char *const etm3_registers[] = {"mgmt/etmccer", "mgmt/etmidr"};
    static const char *const etm4_registers[] = {"trcidr/trcidr0",     "trcidr/trcidr1",
                                                 "trcidr/trcidr2",     "trcidr/trcidr8",
                                                 "mgmt/trcauthstatus", "mgmt/trcdevarch"};
    bool is_v4 = is_etm4(source, cpu);
    bool is_ete = is_v4 && (read_register(source, cpu, "mgmt/trcdevarch") & 0xffff) == 0x5a13;
    size_t count = is_v4 ? COUNT_OF(etm4_registers) - !is_ete : COUNT_OF(etm3_registers);
    buffer_u64(out, MAGIC(is_ete ? 0x50 : is_v4 ? 0x40 : 0x30));
    buffer_u64(out, (uint64_t)cpu);
    buffer_u64(out, 2 + count + is_v4);
    /* For ETMv3, the attribute's bits are those of ETMCR. */
    buffer_u64(out, is_v4 ? etm4_configuration(source, cpu) : source->attr.config);
    /* The trace ID of older kernels. Newer ones say theirs in HW_ID records. */
    buffer_u64(out, 0x10 + 2 * (uint64_t)(cpu % LEGACY_TRACE_IDS));
    for (size_t i = 0; i < count; i++) {
        int64_t value = read_register(source, cpu, (is_v4 ? etm4_registers : etm3_registers)[i]);
        buffer_u64(out, (uint64_t)GREATER(value, 0));
    }
    if (is_v4)
        buffer_u64(out, (uint64_t)system_file_number(10, -1, "%s/cpu%d/ts_source",
                                                     source->pmu.folder, cpu));
}

void source_describe_coresight(const struct source *source, const struct record_options *options,
                               struct perf_writer *writer)
{
    struct buffer body = {0};
    buffer_u64(&body, PERF_AUXTRACE_KIND_CORESIGHT);
    buffer_u64(&body, HEADER_VERSION);
    buffer_u64(&body, (uint64_t)source->pmu.type << 32 | source->cpus.ids.count);
    buffer_u64(&body, options->snapshot);
    VECTOR_EACH (cpu, &source->cpus.ids)
        describe_cpu(source, *cpu, &body);
    perf_writer_user_record(writer, PERF_USER_AUXTRACE_INFO, body.bytes, body.size);
    buffer_free(&body);
}
