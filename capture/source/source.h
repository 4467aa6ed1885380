/* The event that makes the trace: Intel PT, CoreSight, or a timer. */
#ifndef CAPTURE_SOURCE_SOURCE_H
#define CAPTURE_SOURCE_SOURCE_H

#include "capture/perfdata/writer.h"
#include "capture/record.h"
#include "capture/source/pmu.h"
#include "capture/system/host.h"

struct source {
    enum record_source kind;
    struct pmu pmu;
    struct perf_event_attr
        attr; /* what is particular to the source; capture/system/events.h adds more */
    struct pmu_config config;
    char *name;
    const char *sink;             /* NULL if the kernel chooses */
    struct int_list cpus;         /* those that it traces */
    struct int_list watched_cpus; /* those that were asked for, of which it may trace fewer */
    size_t max_filters;
    bool compresses_returns;
    struct buffer filter; /* the address filters in force, as perf writes them */
};

/* Which trace unit the machine has; RECORD_SAMPLE if none. */
enum record_source source_best(void);
/* `may_run_go` turns return compression off. After a failure too, call source_free. */
bool source_configure(struct source *source, const struct record_options *options, bool may_run_go,
                      struct warnings *warnings, struct error *error);
void source_free(struct source *source);

static inline bool source_is_hardware(const struct source *source)
{
    return source->kind != RECORD_SAMPLE;
}

/* The hardware counter, which completes the 56-bit times in a PT trace. Never the same twice. */
uint64_t source_reference(void);

bool source_configure_sample(struct source *source, const struct record_options *options,
                             struct error *error);
/* For each kind of hardware: the attribute, and the AUXTRACE_INFO record. */
bool source_configure_pt(struct source *source, const struct record_options *options,
                         bool may_run_go, struct error *error);
void source_describe_pt(const struct source *source, const struct record_options *options,
                        const struct time_conversion *conversion, struct perf_writer *writer);
bool source_configure_coresight(struct source *source, const struct record_options *options,
                                struct warnings *warnings, struct error *error);
void source_describe_coresight(const struct source *source, const struct record_options *options,
                               struct perf_writer *writer);

/* Whether a CPU's CoreSight trace goes to a sink that other CPUs can use too. */
bool source_shares_sink(const struct source *source, int32_t cpu);
/* Says why CoreSight gives this CPU no ring of any size. */
void source_explain_unreachable(const struct source *source, int32_t cpu, struct error *why);

#endif
