#include "decode/perfdata/profiled_event.h"

#include "base/memory.h"
#include "decode/perfdata/call_chain.h"

enum {
    NANOSECONDS = 1000 * 1000 * 1000,
    MAX_LISTED = 8,
};

enum rank {
    RANK_TIME,
    RANK_COUNTER,
    RANK_TRACEPOINT,
    RANK_BY_NAME_ONLY,
};

static bool is_timer(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}

/* As perf spells it, for the files that do not. */
static const char *name_of(const struct perf_event *event)
{
    static const char *const hardware[] = {"cycles",       "instructions", "cache-references",
                                           "cache-misses", "branches",     "branch-misses"};
    static const char *const software[] = {"cpu-clock",        "task-clock",     "page-faults",
                                           "context-switches", "cpu-migrations", "minor-faults",
                                           "major-faults"};
    uint32_t config = (uint32_t)event->attr.config;
    if (event->name)
        return event->name;
    if (event->attr.type == PERF_TYPE_HARDWARE && config < COUNT_OF(hardware))
        return hardware[config];
    if (event->attr.type == PERF_TYPE_SOFTWARE && config < COUNT_OF(software))
        return software[config];
    return "unnamed";
}

static size_t length_before_modifiers(const char *name)
{
    const char *colon = strrchr(name, ':');
    bool has_modifiers = colon && !colon[1 + strspn(colon + 1, "ukhpPGHSDIWebR")];
    return has_modifiers ? (size_t)(colon - name) : strlen(name);
}

/* The "cycles" of cycles:ppp, cycles/period=1000/ and cpu_core/cycles/u. */
static struct cursor stem_of(const struct perf_event *event)
{
    const char *name = name_of(event), *slash = strchr(name, '/');
    if (!slash)
        return cursor_of(name, length_before_modifiers(name));
    size_t term = strcspn(slash + 1, ",/=:");
    bool is_setting = !term || slash[1 + term] == '=';
    return is_setting ? cursor_of(name, (size_t)(slash - name)) : cursor_of(slash + 1, term);
}

static bool has_stem(const struct perf_event *event, const void *stem, size_t length)
{
    struct cursor own = stem_of(event);
    return own.left == length && memcmp(own.at, stem, length) == 0;
}

static bool counts_cycles(const struct perf_event *event)
{
    static const char *const stems[] = {"cycles", "cpu-cycles", "cpu_cycles", "ref-cycles"};
    for (size_t i = 0; i < COUNT_OF(stems); i++)
        if (has_stem(event, stems[i], strlen(stems[i])))
            return true;
    return event->attr.type == PERF_TYPE_HARDWARE &&
           (uint32_t)event->attr.config == PERF_COUNT_HW_CPU_CYCLES;
}

static enum rank rank_of(const struct perf_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    if (attr->type == PERF_TYPE_TRACEPOINT || attr->type == PERF_TYPE_BREAKPOINT)
        return attr->sample_type & PERF_SAMPLE_CALLCHAIN ? RANK_TRACEPOINT : RANK_BY_NAME_ONLY;
    return is_timer(attr) || counts_cycles(event) ? RANK_TIME : RANK_COUNTER;
}

/* One thing can be counted by an event for each kind of core, or for user and kernel code. */
static bool is_other_part(const struct perf_event *event, const struct perf_event *chosen)
{
    const struct perf_event_attr *a = &event->attr, *b = &chosen->attr;
    struct cursor stem = stem_of(chosen);
    if (a->type != b->type)
        return a->type >= PERF_TYPE_RAW && b->type >= PERF_TYPE_RAW && event->name &&
               a->config == b->config && has_stem(event, stem.at, stem.left);
    if (a->config != b->config)
        return (a->type == PERF_TYPE_HARDWARE || a->type == PERF_TYPE_HW_CACHE) &&
               (uint32_t)a->config == (uint32_t)b->config;
    return (a->exclude_user && b->exclude_kernel) || (a->exclude_kernel && b->exclude_user);
}

static void choose_with_parts(struct perfdata *perfdata, const struct perf_event *chosen)
{
    VECTOR_EACH (event, &perfdata->events)
        event->is_profiled = event->samples && (event == chosen || is_other_part(event, chosen));
}

static void choose_best(struct perfdata *perfdata)
{
    const struct perf_event *best = NULL;
    VECTOR_EACH (event, &perfdata->events)
        if (event->samples && rank_of(event) < (best ? rank_of(best) : RANK_BY_NAME_ONLY))
            best = event;
    if (best)
        choose_with_parts(perfdata, best);
}

static bool choose_named(struct perfdata *perfdata, const char *name)
{
    VECTOR_EACH (event, &perfdata->events)
        if (event->samples && strcmp(name_of(event), name) == 0)
            return event->is_profiled = true;
    VECTOR_EACH (event, &perfdata->events)
        if (event->samples && has_stem(event, name, strlen(name))) {
            choose_with_parts(perfdata, event);
            return true;
        }
    return false;
}

/* "cycles (1,000), page-faults (8)", of the events up to a rank that are or are not profiled. The
 * caller frees it. */
static char *list_events(const struct perfdata *perfdata, bool is_profiled, enum rank worst)
{
    struct buffer list = {0};
    size_t count = 0;
    VECTOR_EACH (event, &perfdata->events)
        if (event->samples && event->is_profiled == is_profiled && rank_of(event) <= worst &&
            ++count <= MAX_LISTED)
            buffer_printf(&list, "%s%.100s (%s sample%s)", count > 1 ? ", " : "", name_of(event),
                          text_count(event->samples).text, event->samples == 1 ? "" : "s");
    if (count > MAX_LISTED)
        buffer_printf(&list, " and %zu more", count - MAX_LISTED);
    return buffer_string(&list);
}

bool profiled_event_choose(struct recording *recording, const char *name, struct error *error)
{
    if (recording->source != SOURCE_SAMPLE) {
        if (!name)
            return true;
        error_format(error, "--event chooses among samples, and %s is not a sampled recording",
                     recording->name);
        return error_hint(error, "leave --event out");
    }
    if (!name)
        choose_best(recording->perfdata);
    if (!name || choose_named(recording->perfdata, name))
        return true;
    char *list = list_events(recording->perfdata, false, RANK_BY_NAME_ONLY);
    error_format(error, "%s has no samples of '%s'", recording->name, name);
    error_add_hint(error, "--event can name %s", *list ? list : "nothing in it");
    free(list);
    return false;
}

uint64_t profiled_event_period(const struct perf_sample *sample)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    if (attr->sample_type & PERF_SAMPLE_PERIOD)
        return sample->period;
    if (!attr->freq)
        return GREATER(attr->sample_period, 1);
    return is_timer(attr) && attr->sample_freq ? NANOSECONDS / attr->sample_freq : 1;
}

struct sampling sideband_sampling(const struct recording *recording)
{
    const struct perf_event *first = NULL;
    VECTOR_EACH (event, &recording->perfdata->events)
        if (event->is_profiled && !first)
            first = event;
    if (!first)
        return (struct sampling){0};
    const struct perf_event_attr *attr = &first->attr;
    struct cursor stem = stem_of(first);
    struct sampling sampling = {
        .event = xstrndup((const char *)stem.at, stem.left),
        .used = list_events(recording->perfdata, true, RANK_BY_NAME_ONLY),
        .others = list_events(recording->perfdata, false, RANK_TRACEPOINT),
        .unit = is_timer(attr)         ? PERIOD_NANOSECONDS
                : counts_cycles(first) ? PERIOD_CYCLES
                                       : PERIOD_EVENTS,
        .call_graph = call_graph_of(attr, recording->machine),
        .stack_size = attr->sample_stack_user,
    };
    if (attr->freq && attr->sample_freq)
        sampling.interval = NANOSECONDS / attr->sample_freq;
    else if (is_timer(attr))
        sampling.interval = attr->sample_period;
    return sampling;
}

void sampling_free(struct sampling *sampling)
{
    free(sampling->event);
    free(sampling->used);
    free(sampling->others);
}
