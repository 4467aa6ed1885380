/* Where a CPU's CoreSight trace can go. */
#include "base/files/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "capture/source/source.h"
#include "capture/system/system_file.h"

enum {
    MAX_LINKS = 16 /* funnels, replicators and FIFOs on the way to a sink */
};

static bool is_sink(const struct source *source, const char *name)
{
    return system_file_number(16, -1, "%s/sinks/%s", source->pmu.folder, name) >= 0;
}

bool source_shares_sink(const struct source *source, int32_t cpu)
{
    if (source->sink)
        return !text_starts_with(source->sink, "trbe");
    char *own = xasprintf("trbe%d", cpu);
    bool has_own = is_sink(source, own);
    free(own);
    return !has_own;
}

/* Whether the chosen sink, or any if none was chosen, lies downstream of `device`. */
static bool leads_to_sink(const struct source *source, const char *device, unsigned depth)
{
    const char *name = file_base_name(device);
    bool leads = source->sink ? strcmp(name, source->sink) == 0 : is_sink(source, name);
    struct name_list ports = system_folder_list("%s/connections", device);
    VECTOR_EACH (port, &ports.names) {
        if (leads || depth == MAX_LINKS || !text_starts_with(*port, "out:"))
            continue;
        char *link = xasprintf("%s/connections/%s", device, *port), *next = realpath(link, NULL);
        leads = next && leads_to_sink(source, next, depth + 1);
        free(next);
        free(link);
    }
    name_list_free(&ports);
    return leads;
}

static bool has_path(const struct source *source, int32_t cpu)
{
    char *unit = xasprintf("%s/cpu%d", source->pmu.folder, cpu);
    char *own = xasprintf("trbe%d", cpu);
    bool uses_own = source->sink ? strcmp(source->sink, own) == 0 : is_sink(source, own);
    bool has = uses_own || leads_to_sink(source, unit, 0);
    free(own);
    free(unit);
    return has;
}

/* The causes are those for which etm_setup_aux fails. */
void source_explain_unreachable(const struct source *source, int32_t cpu, struct error *why)
{
    if (!has_path(source, cpu)) {
        error_format(why, "CPU %d has no path to %s%s", cpu,
                     source->sink ? "the CoreSight sink " : "a CoreSight sink",
                     source->sink ? source->sink : "");
        error_add_hint(why, source->sink
                                ? "leave out --sink, and each CPU gets a sink that it reaches"
                                : "load the links' drivers: sudo modprobe -a "
                                  "coresight-funnel coresight-replicator coresight-tmc");
    } else if (pmu_term(&source->pmu, &source->config, "configid")) {
        error_format(why, "CoreSight cannot activate the configuration that configid names");
        error_add_hint(why, "the loaded ones are in %s/events", source->pmu.folder);
    } else {
        error_format(why, "the CoreSight sink of CPU %d has no free trace ID, or no memory", cpu);
        error_add_hint(why, "a sink has 111 IDs: end other sessions, or trace fewer CPUs with -C");
    }
}
