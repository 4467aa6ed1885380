/* Intel Processor Trace. */
#include "base/memory.h"
#include "capture/source/source.h"
#include "capture/system/system_file.h"

#include <inttypes.h>

enum {
    PSB_PERIOD = 3,      /* a point to start decoding at in every 16 KiB */
    MTC_PERIOD = 3,      /* 8 ticks of the crystal clock, about 300 ns */
    CYCLE_THRESHOLD = 7, /* 64 cycles, so that a burst of short calls adds few packets */
    KVM_MODE_HOST_GUEST = 1,
    SWITCHES_OF_TASKS = 2,
    SWITCHES_OF_CPUS = 3,
};

/* Terms that need a capability. Where `choices` is named, it has a bit for each valid value. */
static const struct rule {
    const char *term, *capability, *choices;
} rules[] = {
    {"cyc", "psb_cyc", NULL},
    {"cyc_thresh", "psb_cyc", "cycle_thresholds"},
    {"psb_period", "psb_cyc", "psb_periods"},
    {"mtc", "mtc", NULL},
    {"mtc_period", "mtc", "mtc_periods"},
    {"ptw", "ptwrite", NULL},
    {"fup_on_ptw", "ptwrite", NULL},
    {"pwr_evt", "power_event_trace", NULL},
    {"event", "event_trace", NULL},
    {"notnt", "tnt_disable", NULL},
};

/* Sets a term to the largest valid value up to `wanted`, or else to the smallest. */
static void set_nearest(struct source *source, const char *term, const char *choices,
                        unsigned wanted)
{
    uint64_t valid = pmu_capability(&source->pmu, choices);
    uint64_t below = valid & ((UINT64_C(2) << wanted) - 1);
    if (valid)
        pmu_set_term(&source->pmu, &source->config, term,
                     (uint64_t)(below ? 63 - __builtin_clzll(below) : __builtin_ctzll(valid)));
}

static void set_timing(struct source *source, enum record_timing timing)
{
    const struct pmu *pmu = &source->pmu;
    bool has_cycles = pmu_capability(pmu, "psb_cyc");
    if (has_cycles)
        set_nearest(source, "psb_period", "psb_periods", PSB_PERIOD);
    if (timing == TIMING_NONE)
        return;
    pmu_set_term(pmu, &source->config, "tsc", 1);
    if (pmu_capability(pmu, "mtc") && pmu_capability(pmu, "mtc_periods")) {
        pmu_set_term(pmu, &source->config, "mtc", 1);
        set_nearest(source, "mtc_period", "mtc_periods", MTC_PERIOD);
    }
    if (has_cycles && timing != TIMING_COARSE) {
        pmu_set_term(pmu, &source->config, "cyc", 1);
        set_nearest(source, "cyc_thresh", "cycle_thresholds",
                    timing == TIMING_FINE ? 0 : CYCLE_THRESHOLD);
    }
}

static bool check_rule(const struct source *source, const struct rule *rule, struct error *error)
{
    const struct pmu *pmu = &source->pmu;
    uint64_t value = pmu_term(pmu, &source->config, rule->term);
    /* Zero turns a term off, except that it is one of the periods of MTC. */
    if (!value && !(strcmp(rule->term, "mtc_period") == 0 && pmu_term(pmu, &source->config, "mtc")))
        return true;
    if (!pmu_capability(pmu, rule->capability)) {
        error_format(error, "this CPU's Intel PT does not support %s", rule->term);
        return error_hint(error, "take it out of --terms");
    }
    uint64_t valid = rule->choices ? pmu_capability(pmu, rule->choices) : UINT64_MAX;
    if (value < 64 && valid >> value & 1)
        return true;
    struct buffer list = {0};
    for (; valid; valid &= valid - 1)
        buffer_printf(&list, " %d", __builtin_ctzll(valid));
    error_format(error, "this CPU's Intel PT does not support %s=%" PRIu64, rule->term, value);
    error_add_hint(error, "it takes:%s", buffer_string(&list));
    buffer_free(&list);
    return false;
}

bool source_configure_pt(struct source *source, const struct record_options *options,
                         bool may_run_go, struct error *error)
{
    const struct pmu *pmu = &source->pmu;
    struct pmu_config *config = &source->config;
    if (options->sink)
        return error_set(error, "--sink is for CoreSight, and this machine has Intel PT");
    /* A driver that lacks these two always traces branches. */
    if (pmu_set_term(pmu, config, "pt", 1))
        pmu_set_term(pmu, config, "branch", 1);
    pmu_set_term(pmu, config, "noretcomp", may_run_go);
    set_timing(source, options->timing);
    source->attr.exclude_guest = system_file_number(10, 0, "%s/module/kvm_intel/parameters/pt_mode",
                                                    host_sysfs()) == KVM_MODE_HOST_GUEST;
    if (!pmu_set_terms(pmu, config, options->terms, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (!check_rule(source, &rules[i], error))
            return false;
    source->compresses_returns = !pmu_term(pmu, config, "noretcomp");
    return true;
}

static void read_crystal_ratio(const struct pmu *pmu, uint64_t *words)
{
    char *ratio = system_file_text("%s/tsc_art_ratio", pmu->folder), *rest = NULL;
    if (!ratio)
        return;
    words[PERF_PT_TSC_CTC_NUMERATOR] = strtoull(ratio, &rest, 10);
    words[PERF_PT_TSC_CTC_DENOMINATOR] = *rest ? strtoull(rest + 1, NULL, 10) : 0;
    free(ratio);
}

void source_describe_pt(const struct source *source, const struct record_options *options,
                        const struct time_conversion *conversion, struct perf_writer *writer)
{
    const struct pmu *pmu = &source->pmu;
    uint64_t words[PERF_PT_INFO_WORDS] = {
        [PERF_PT_PMU_TYPE] = pmu->type,
        [PERF_PT_TIME_SHIFT] = conversion->shift,
        [PERF_PT_TIME_MULT] = conversion->mult,
        [PERF_PT_TIME_ZERO] = conversion->zero,
        [PERF_PT_HAS_TIME_ZERO] = conversion->mult != 0,
        [PERF_PT_TSC_BIT] = pmu_term_bits(pmu, "tsc"),
        [PERF_PT_NORETCOMP_BIT] = pmu_term_bits(pmu, "noretcomp"),
        [PERF_PT_SWITCH_SOURCE] =
            record_is_cpu_wide(options) ? SWITCHES_OF_CPUS : SWITCHES_OF_TASKS,
        [PERF_PT_SNAPSHOT_MODE] = options->snapshot,
        [PERF_PT_PER_CPU] = true,
        [PERF_PT_MTC_BIT] = pmu_term_bits(pmu, "mtc"),
        [PERF_PT_MTC_PERIOD_BITS] = pmu_term_bits(pmu, "mtc_period"),
        [PERF_PT_CYC_BIT] = pmu_term_bits(pmu, "cyc"),
        [PERF_PT_NON_TURBO_RATIO] =
            (uint64_t)system_file_number(10, 0, "%s/max_nonturbo_ratio", pmu->folder),
        [PERF_PT_FILTER_LENGTH] = source->filter.size,
    };
    read_crystal_ratio(pmu, words);
    struct buffer body = {0};
    buffer_u64(&body, PERF_AUXTRACE_KIND_PT);
    buffer_append(&body, words, sizeof words);
    buffer_append(&body, source->filter.bytes, source->filter.size);
    buffer_zeros(&body, source->filter.size ? 1 : 0);
    buffer_align(&body, sizeof(uint64_t));
    buffer_u64(&body, pmu_capability(pmu, "event_trace"));
    perf_writer_user_record(writer, PERF_USER_AUXTRACE_INFO, body.bytes, body.size);
    buffer_free(&body);
}
