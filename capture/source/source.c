#include "capture/source/source.h"

#include "base/memory.h"
#include "capture/system/system_file.h"

#include <inttypes.h>

enum record_source source_best(void)
{
    struct pmu pmu;
    if (pmu_find(&pmu, PMU_INTEL_PT))
        return RECORD_PT;
    return pmu_find(&pmu, PMU_CORESIGHT) ? RECORD_CORESIGHT : RECORD_SAMPLE;
}

static bool choose_cpus(struct source *source, const struct record_options *options,
                        struct error *error)
{
    source->cpus = host_online_cpus();
    if (!options->cpus.count)
        return true;
    struct int_list online = source->cpus;
    source->cpus = (struct int_list){0};
    bool valid = true;
    VECTOR_EACH (cpu, &options->cpus) {
        if (*cpu > INT32_MAX || !int_list_has(&online, (int32_t)*cpu)) {
            error_format(error, "CPU %" PRIu64 " is not online", *cpu);
            valid = error_hint(error, "see /sys/devices/system/cpu/online");
            break;
        }
        if (!int_list_has(&source->cpus, (int32_t)*cpu))
            vector_push(&source->cpus.ids, (int32_t)*cpu);
    }
    vector_free(&online.ids);
    return valid;
}

static bool no_hardware(enum record_source wanted, struct error *error)
{
    error_format(error, "this machine has no %s",
                 wanted == RECORD_PT          ? "Intel PT"
                 : wanted == RECORD_CORESIGHT ? "CoreSight"
                                              : "trace hardware (Intel PT or CoreSight)");
    if (source_best() != RECORD_SAMPLE)
        return error_hint(error, "leave out --source to use the trace unit that it has");
    host_explain_no_hardware(error);
    error_add_hint(error, "--source=emulate records every branch under QEMU, slowly");
    return error_hint(error, "--source=sample records timer samples with call stacks, at speed");
}

bool source_configure(struct source *source, const struct record_options *options, bool may_run_go,
                      struct warnings *warnings, struct error *error)
{
    *source = (struct source){.kind = options->source, .sink = options->sink};
    source->attr.exclude_kernel = source->attr.exclude_hv = !options->kernel;
    if (!choose_cpus(source, options, error))
        return false;
    VECTOR_EACH (cpu, &source->cpus.ids)
        vector_push(&source->watched_cpus.ids, *cpu);
    if (options->source == RECORD_SAMPLE)
        return source_configure_sample(source, options, error);
    if (options->source == RECORD_HARDWARE)
        source->kind = source_best();
    if (!pmu_find(&source->pmu, source->kind == RECORD_PT ? PMU_INTEL_PT : PMU_CORESIGHT))
        return no_hardware(options->source, error);
    source->attr.type = source->pmu.type;
    source->attr.sample_period = 1;
    if (source->kind == RECORD_PT ? !source_configure_pt(source, options, may_run_go, error)
                                  : !source_configure_coresight(source, options, warnings, error))
        return false;
    source->attr.config = source->config.words[0];
    source->attr.config1 = source->config.words[1];
    source->attr.config2 = source->config.words[2];
    source->max_filters =
        (size_t)system_file_number(10, 0, "%s/nr_addr_filters", source->pmu.folder);
    source->name = pmu_event_name(&source->pmu, &source->config, options->kernel);
    return true;
}

void source_free(struct source *source)
{
    free(source->name);
    vector_free(&source->cpus.ids);
    vector_free(&source->watched_cpus.ids);
    buffer_free(&source->filter);
}

uint64_t source_reference(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    static uint64_t calls;
    return ++calls;
#endif
}
