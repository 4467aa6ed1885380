#include "capture/live/attach.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

enum {
    MAX_HALVINGS = 8,
    MAX_ATTEMPTS = 3, /* to find the threads unchanged after opening events on them all */
};

struct attachment {
    struct record_setup *setup;
    struct trigger *trigger;
    struct int_list online;
    struct warnings dropped_cpus;
    VECTOR(struct location) filtered;
    struct buffer filter; /* for the kernel */
};

static size_t ring_size(uint64_t wanted, unsigned halvings)
{
    size_t size = (size_t)sysconf(_SC_PAGESIZE) * 2;
    while (size < wanted >> halvings)
        size *= 2;
    return size;
}

static uint64_t default_aux_size(const struct record_setup *setup)
{
    uint64_t size = setup->options->snapshot ? 4 * MIB : 32 * MIB;
    while (size > 4 * MIB && size * setup->source.cpus.ids.count > 512 * MIB)
        size /= 2;
    return size;
}

size_t attach_history_size(const struct record_setup *setup)
{
    if (source_is_hardware(&setup->source))
        return GREATER(setup->events.settings.aux_size, MIB);
    if (setup->options->buffer_size)
        return ring_size(setup->options->buffer_size, 0);
    return setup->options->call_graph == CALL_GRAPH_DWARF ? 16 * MIB : 4 * MIB;
}

/* The size that the user asked for is never halved. */
static void choose_sizes(struct record_setup *setup, unsigned halvings)
{
    const struct record_options *options = setup->options;
    struct event_settings *settings = &setup->events.settings;
    bool is_busy = options->syscalls || options->sched || record_is_cpu_wide(options) ||
                   options->call_graph == CALL_GRAPH_DWARF;
    settings->ring_sizes[ROLE_TRACE] = ring_size(is_busy ? 4 * MIB : MIB, halvings);
    settings->ring_sizes[ROLE_TRACKING] = ring_size(
        record_is_cpu_wide(options) || options->kernel ? MIB : 256 * KIB, LESSER(halvings, 3));
    settings->ring_sizes[ROLE_TRIGGER] = ring_size(512 * KIB, halvings);
    settings->aux_size = ring_size(default_aux_size(setup), halvings);
    if (options->buffer_size && source_is_hardware(&setup->source))
        settings->aux_size = ring_size(options->buffer_size, 0);
    else if (options->buffer_size && !options->snapshot)
        settings->ring_sizes[ROLE_TRACE] = ring_size(options->buffer_size, 0);
    /* A ring that is smaller than a sample would lose them all. */
    settings->ring_sizes[ROLE_TRACE] =
        GREATER(settings->ring_sizes[ROLE_TRACE],
                ring_size(4 * (uint64_t)setup->source.attr.sample_stack_user, 0));
}

static bool open_source(struct attachment *attachment, struct error *error)
{
    struct record_setup *setup = attachment->setup;
    const struct source *source = &setup->source;
    struct event_request request = {
        .attr = source->attr,
        .config3 = source->config.words[3],
        .name = source->name,
        .cpus = &source->cpus,
        .filter = attachment->filter.size ? buffer_string(&attachment->filter) : NULL,
        .has_aux = source_is_hardware(source),
        .needs_sink = source->kind == RECORD_CORESIGHT,
    };
    if (source->kind == RECORD_PT && !setup->options->snapshot)
        request.attr.aux_watermark =
            (uint32_t)LESSER(setup->events.settings.aux_size / 4, 256 * MIB);
    return event_set_add(&setup->events, &request, error);
}

static bool open_sideband(struct attachment *attachment, struct error *error)
{
    struct record_setup *setup = attachment->setup;
    /* On a CPU that cannot be traced, they say which threads lack some of their flow. */
    struct event_request switches = {
        .attr = event_dummy_attr(), .name = "dummy:u", .cpus = &setup->source.watched_cpus};
    switches.attr.context_switch = true;
    /* Code may be mapped on a CPU that is not traced. */
    struct event_request tracking = {.attr = event_dummy_attr(),
                                     .name = "dummy:u",
                                     .role = ROLE_TRACKING,
                                     .cpus = &attachment->online};
    struct perf_event_attr *attr = &tracking.attr;
    attr->mmap = attr->mmap2 = attr->build_id = attr->comm = attr->comm_exec = attr->task = true;
    /* Each record wakes us, to reach the code while its process is still there. */
    attr->watermark = true;
    attr->wakeup_watermark = 1;
    return event_set_add(&setup->events, &switches, error) &&
           event_set_add(&setup->events, &tracking, error);
}

static bool may_watch_whole_cpus(void)
{
    return host_may_monitor() || host_paranoia() <= 0;
}

/* The kernel tells of a change to its code only the events of whoever made it, and of that CPU. */
static bool open_kernel_changes(struct attachment *attachment, struct error *error)
{
    struct event_request request = {.attr = event_dummy_attr(),
                                    .name = "dummy:u",
                                    .role = ROLE_TRACKING,
                                    .cpus = &attachment->online,
                                    .on_any_thread = may_watch_whole_cpus()};
    request.attr.text_poke = request.attr.ksymbol = request.attr.bpf_event = true;
    return !attachment->setup->options->kernel ||
           event_set_add(&attachment->setup->events, &request, error);
}

static bool open_tracepoints(struct record_setup *setup, struct error *error)
{
    /* Our own system calls would feed the rings that they are made to empty. */
    char not_ours[32];
    snprintf(not_ours, sizeof not_ours, "common_pid != %d", getpid());
    /* Tracepoints name threads as the first PID namespace does. */
    bool knows_ids = !host_has_own_pid_namespace(),
         is_cpu_wide = record_is_cpu_wide(setup->options);
    bool needs_filter = knows_ids && is_cpu_wide;
    VECTOR_EACH (tracepoint, &setup->tracepoints.list) {
        char name[64];
        snprintf(name, sizeof name, "%s:%s", tracepoint->system, tracepoint->name);
        struct event_request request = {
            .attr = {.type = PERF_TYPE_TRACEPOINT,
                     .config = tracepoint->id,
                     .sample_period = 1,
                     .sample_type = PERF_SAMPLE_RAW},
            .name = name,
            .cpus = &setup->source.watched_cpus,
            .filter = needs_filter && text_starts_with(name, "raw_syscalls") ? not_ours : NULL,
            .on_any_thread = knows_ids && !is_cpu_wide && setup->tracepoints.woken_offset &&
                             strcmp(tracepoint->name, WAKEUP_TRACEPOINT) == 0,
        };
        if (!event_set_add(&setup->events, &request, error))
            return false;
    }
    return true;
}

/* Returns false if no CPU is left. */
static bool drop_failed_cpu(struct attachment *attachment, struct error *error)
{
    struct source *source = &attachment->setup->source;
    int32_t cpu = attachment->setup->events.failed_cpu;
    source_explain_unreachable(source, cpu, error);
    warnings_add(&attachment->dropped_cpus, error->hint, "%s: what runs there is not traced",
                 error->message);
    for (size_t i = source->cpus.ids.count; i--;)
        if (source->cpus.ids.items[i] == cpu)
            vector_remove(&source->cpus.ids, i);
    return source->cpus.ids.count != 0;
}

static bool open_all(struct attachment *attachment, unsigned *halvings, struct error *error)
{
    struct record_setup *setup = attachment->setup;
    for (bool can_retry = true; can_retry;) {
        event_set_close(&setup->events);
        choose_sizes(setup, *halvings);
        if (open_source(attachment, error) && open_sideband(attachment, error) &&
            open_kernel_changes(attachment, error) && open_tracepoints(setup, error) &&
            trigger_open(attachment->trigger, &setup->events, &attachment->online, error))
            return true;
        if (setup->events.lacked_sink)
            can_retry = drop_failed_cpu(attachment, error);
        else if (setup->events.lacked_memory)
            can_retry = ++*halvings <= MAX_HALVINGS;
        else
            can_retry = trigger_fall_back(attachment->trigger, error);
    }
    return false;
}

static void append_filter(struct buffer *out, const struct code_place *place, const char *path)
{
    buffer_printf(out, "%sfilter 0x%" PRIx64 "/0x%" PRIx64 "@", out->size ? "," : "", place->offset,
                  place->function->end - place->function->start);
    /* The syntax has no way to quote these. */
    for (; *path; path++)
        buffer_u8(out, strchr(" ,\n", *path) ? '_' : (uint8_t)*path);
}

static bool plan_filters(struct attachment *attachment, struct target *target, struct error *error)
{
    const struct record_options *options = attachment->setup->options;
    struct source *source = &attachment->setup->source;
    size_t count = 0;
    VECTOR_EACH (name, &options->filters) {
        vector_push(&attachment->filtered, (struct location){0});
        struct location *location = vector_last(&attachment->filtered);
        if (!target_locate(target, location, *name, "--filter", error))
            return false;
        count += location->places.count;
        VECTOR_EACH (place, &location->places) {
            char reachable[32];
            snprintf(reachable, sizeof reachable, "/proc/self/fd/%d", place->code->descriptor);
            append_filter(&attachment->filter, place, reachable);
            append_filter(&source->filter, place, place->code->path);
        }
    }
    if (count <= source->max_filters)
        return true;
    error_format(error, "this trace unit has %zu address filters, and --filter asks for %zu",
                 source->max_filters, count);
    if (count > options->filters.count)
        error_add_hint(error, "each overload or instance takes one; a mangled name picks just one");
    return false;
}

static bool plan_trigger(struct attachment *attachment, struct target *target,
                         struct warnings *warnings, struct error *error)
{
    const struct record_options *options = attachment->setup->options;
    struct trigger *trigger = attachment->trigger;
    return !options->trigger ||
           (target_locate(target, &trigger->location, options->trigger, "--trigger", error) &&
            trigger_plan(trigger, options, warnings, error));
}

static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static void warn_of_small_rings(const struct record_setup *setup, struct warnings *warnings)
{
    const struct event_settings *settings = &setup->events.settings;
    struct error advice = {0};
    host_explain_ring_allowance(&advice);
    warnings_add(warnings, advice.hint, "memory allows a ring of only %s for each CPU",
                 text_size(source_is_hardware(&setup->source) ? settings->aux_size
                                                              : settings->ring_sizes[ROLE_TRACE])
                     .text);
}

/* A thread born while events are being opened may have inherited all, some or none of them, and
 * nothing tells which. So if one was, all are opened afresh. */
static bool open_on_all_threads(struct attachment *attachment, struct target *target,
                                struct warnings *warnings, struct error *error)
{
    struct record_setup *setup = attachment->setup;
    setup->events.settings = (struct event_settings){
        .threads = &target->threads,
        .start_at_exec = target_starts_at_exec(target),
        .monotonic = !setup->clock.is_perf,
        .overwrite_aux = setup->options->snapshot,
    };
    unsigned halvings = 0;
    size_t fresh = target_list_threads(target);
    for (int attempt = 0; fresh && attempt < MAX_ATTEMPTS; attempt++) {
        if (!open_all(attachment, &halvings, error))
            return false;
        fresh = target_list_threads(target);
    }
    VECTOR_EACH (dropped, &attachment->dropped_cpus.list)
        warnings_add(warnings, dropped->hint, "%s", dropped->message);
    if (fresh)
        warnings_add(warnings, "launch the program with 'backtrail record', or use -a",
                     "threads that began while attaching may not be recorded (threads: %zu)",
                     fresh);
    if (halvings && !setup->options->buffer_size)
        warn_of_small_rings(setup, warnings);
    return true;
}

bool attach_events(struct record_setup *setup, struct target *target, struct trigger *trigger,
                   struct warnings *warnings, struct error *error)
{
    struct attachment attachment = {
        .setup = setup, .trigger = trigger, .online = host_online_cpus()};
    allow_many_files();
    if (setup->options->kernel && !may_watch_whole_cpus())
        warnings_add(warnings, "run as root",
                     "changes that other processes make to the kernel's code are not recorded");
    bool attached = plan_filters(&attachment, target, error) &&
                    plan_trigger(&attachment, target, warnings, error) &&
                    open_on_all_threads(&attachment, target, warnings, error);
    if (attached && attachment.trigger->slower_than && attachment.trigger->uprobes.name &&
        source_is_hardware(&setup->source))
        warnings_add(warnings, "time a caller that has fewer returns",
                     "hardware breakpoints are too few, so uprobes watch some of the trigger's "
                     "returns: each of those can leave a short gap in the trace");
    VECTOR_EACH (location, &attachment.filtered)
        location_free(location);
    vector_free(&attachment.filtered);
    vector_free(&attachment.online.ids);
    warnings_free(&attachment.dropped_cpus);
    buffer_free(&attachment.filter);
    return attached;
}
