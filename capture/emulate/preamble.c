#include "capture/emulate/preamble.h"

#include "base/memory.h"
#include "capture/system/clock.h"

#include <sys/utsname.h>
#include <time.h>

static void add_events(const struct preamble *preamble, struct perf_writer *writer)
{
    bool per_cpu = preamble->variant->layout == LAYOUT_CPU;
    struct perf_event_attr trace = {
        .type = preamble->model->pmu_type,
        .config = preamble->model->config(preamble->variant),
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                       PERF_SAMPLE_IDENTIFIER | (per_cpu ? PERF_SAMPLE_CPU : 0),
        .read_format = PERF_FORMAT_ID,
        .disabled = 1,
        .inherit = per_cpu,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .enable_on_exec = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    perf_writer_event(writer, &trace, preamble->model->event_name, preamble->rings,
                      preamble->ring_count);

    struct perf_event_attr sideband = trace;
    sideband.type = PERF_TYPE_SOFTWARE;
    sideband.config = PERF_COUNT_SW_DUMMY;
    sideband.mmap = sideband.mmap2 = sideband.comm = sideband.comm_exec = sideband.task = 1;
    sideband.context_switch = per_cpu;
    struct perf_event_id *ids = xcalloc(preamble->ring_count, sizeof *ids);
    for (size_t i = 0; i < preamble->ring_count; i++) {
        ids[i] = preamble->rings[i];
        ids[i].id = sideband_id(&preamble->rings[i]);
    }
    perf_writer_event(writer, &sideband, "dummy:u", ids, preamble->ring_count);
    free(ids);
}

static void add_features(const struct preamble *preamble, struct perf_writer *writer)
{
    const struct unit_model *model = preamble->model;
    struct utsname host;
    if (uname(&host) == 0) {
        perf_feature_string(perf_writer_feature(writer, PERF_FEATURE_HOSTNAME), host.nodename);
        perf_feature_string(perf_writer_feature(writer, PERF_FEATURE_OSRELEASE), host.release);
    }
    perf_feature_string(perf_writer_feature(writer, PERF_FEATURE_ARCH), model->arch);
    perf_feature_string(perf_writer_feature(writer, PERF_FEATURE_CPUDESC), PERF_EMULATED_LABEL);
    perf_feature_string(perf_writer_feature(writer, PERF_FEATURE_CPUID), model->cpu_id);

    struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_NRCPUS);
    buffer_u32(section, preamble->cpus);
    buffer_u32(section, preamble->cpus);

    section = perf_writer_feature(writer, PERF_FEATURE_PMU_MAPPINGS);
    buffer_u32(section, 1);
    buffer_u32(section, model->pmu_type);
    perf_feature_string(section, model->pmu_name);

    enum {
        RESOLUTION = 1,
        CLOCK_DATA_VERSION = 1
    };
    buffer_u64(perf_writer_feature(writer, PERF_FEATURE_CLOCKID), RESOLUTION);
    section = perf_writer_feature(writer, PERF_FEATURE_CLOCK_DATA);
    buffer_u32(section, CLOCK_DATA_VERSION);
    buffer_u32(section, CLOCK_MONOTONIC);
    buffer_u64(section, clock_nanoseconds(CLOCK_REALTIME));
    buffer_u64(section, clock_nanoseconds(CLOCK_MONOTONIC));
}

void preamble_write(const struct preamble *preamble, struct perf_writer *writer)
{
    const struct time_conversion conversion = {
        .shift = 31,
        .mult = (UINT64_C(1) << 31) / COUNTER_PER_NANOSECOND,
        .zero = -(uint64_t)COUNTER_LEAD,
    };
    add_events(preamble, writer);
    add_features(preamble, writer);
    perf_writer_comm(writer, &(struct perf_origin){0}, PERF_EMULATED_LABEL, false);
    perf_writer_time_conversion(writer, &conversion);
    perf_writer_id_index(writer);
    preamble->model->describe(writer, preamble->variant, preamble->cpus, &conversion);
}
