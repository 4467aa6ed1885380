#include "capture/record.h"

#include "base/memory.h"
#include "base/text.h"
#include "capture/file/losses.h"
#include "capture/flight/flight.h"
#include "capture/live/attach.h"
#include "capture/mark/marker.h"
#include "capture/source/sinks.h"
#include "capture/source/wakeups.h"
#include "capture/target/bpf_programs.h"
#include "capture/target/code_store.h"
#include "capture/target/data_segments.h"
#include "capture/target/jit_keeper.h"
#include "capture/target/kernel_text.h"
#include "capture/target/procfs.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MILLISECOND UINT64_C(1000000)
/* How often the rings are read at the least, and the file brought up to date. */
#define TICK (100 * MILLISECOND)

struct recorder {
    const struct record_options *options;
    struct warnings *warnings;
    struct record_setup setup;
    struct target target;
    struct marker marker;
    struct trigger trigger;
    struct code_store *code;
    struct jit_keeper jit;
    struct perf_writer *first_writer; /* until its file is begun */
    int claim;                        /* on the output's name, until the last file is written */
    struct record_file file;          /* a flight recorder has one open only while it saves */
    struct flight flight;
    struct losses losses;
    struct sinks sinks;
    struct wakeup_filter wakeups;
    struct buffer records;

    int signals;
    sigset_t original_mask;
    uint64_t deadline, next_tick; /* on CLOCK_MONOTONIC */
    uint64_t saved_files;
    char *path;
    bool is_done, was_detached;
    bool should_end_command;
};

static bool take_over_signals(struct recorder *recorder, struct error *error)
{
    sigset_t ours;
    sigemptyset(&ours);
    static const int numbers[] = {SIGINT, SIGTERM, SIGUSR2, SIGCHLD};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&ours, numbers[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&ours, SIGHUP);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &ours, &recorder->original_mask);
    recorder->signals = signalfd(-1, &ours, SFD_NONBLOCK | SFD_CLOEXEC);
    return recorder->signals >= 0 || error_set(error, "signalfd: %s", strerror(errno));
}

static void keep_change(void *context, struct process_change *change)
{
    struct recorder *recorder = context;
    if (recorder->options->snapshot)
        process_log_add(&recorder->flight.processes, change);
    else
        record_file_add_change(&recorder->file, change);
}

static void note_change(void *context, struct process_change *change)
{
    struct recorder *recorder = context;
    struct perf_mapping as_reported = change->mapping;
    if (change->type == PERF_RECORD_MMAP2)
        code_store_identify(recorder->code, change->origin.pid, &change->mapping);
    if (change->is_exec && recorder->options->trigger &&
        int_list_has(&recorder->target.processes, change->origin.pid))
        warnings_add(recorder->warnings, "attach with -p once it has",
                     "the program called exec, which removed the trigger");
    if (!recorder->options->no_code_cache)
        jit_keeper_note(&recorder->jit, change);
    wakeup_filter_follow(&recorder->wakeups, change);
    keep_change(recorder, change);
    if (change->type == PERF_RECORD_MMAP2 && recorder->options->call_graph == CALL_GRAPH_DWARF)
        data_segments_each(change, &as_reported, keep_change, recorder);
}

static void note_existing(void *context, struct process_change *change)
{
    struct recorder *recorder = context;
    marker_rename(&recorder->marker, change);
    note_change(recorder, change);
}

static void keep_record(struct recorder *recorder, const struct cpu_ring *ring,
                        const struct kernel_record *record)
{
    if (!recorder->options->snapshot)
        record_file_add(&recorder->file, record);
    else if (ring->role == ROLE_TRACE)
        flight_add(&recorder->flight, ring, record);
    else if (record->type != PERF_RECORD_LOST)
        flight_add_kernel_change(&recorder->flight, record);
}

static void note_bpf_programs(struct recorder *recorder)
{
    struct buffer bytes = {0};
    VECTOR_EACH (event, &recorder->setup.events.events)
        if (event->attr.bpf_event)
            bpf_programs_describe(&bytes, event->ids.items[0].id);
    struct cursor records = cursor_of(bytes.bytes, bytes.size);
    for (struct kernel_record record; kernel_record_next(&records, &record);)
        keep_record(recorder, &(struct cpu_ring){.role = ROLE_TRACKING}, &record);
    buffer_free(&bytes);
}

static bool note_kernel(struct recorder *recorder, struct error *error)
{
    struct kernel_text text;
    bool found = kernel_text_read(&text, "/proc", error);
    if (found && !text.has_code && source_is_hardware(&recorder->setup.source))
        warnings_add(recorder->warnings, "run as root, on a kernel that is not locked down",
                     "cannot read /proc/kcore: the kernel's part of the trace will be gaps");
    struct perf_mapping kept = {.path = "[kernel]"};
    if (found)
        code_store_identify_bytes(recorder->code, cursor_of(text.elf.bytes, text.elf.size), &kept);
    VECTOR_EACH (mapping, &text.mappings) {
        struct process_change change = {
            .type = PERF_RECORD_MMAP2, .origin.pid = -1, .mapping = *mapping};
        change.mapping.major = kept.major;
        change.mapping.inode = kept.inode;
        keep_change(recorder, &change);
    }
    kernel_text_free(&text);
    note_bpf_programs(recorder);
    return found;
}

static bool is_wanted(struct recorder *recorder, const struct kernel_record *record)
{
    const struct open_event *event = event_set_event_of(&recorder->setup.events, record->origin.id);
    return record->type != PERF_RECORD_SAMPLE || !event || !event->on_any_thread ||
           wakeup_filter_keeps(&recorder->wakeups, record, keep_change, recorder);
}

/* An AUX record of no size, with the flag by which TRBE says that it stopped while the CPU ran. */
static void note_pause_before(struct recorder *recorder, const struct kernel_record *record)
{
    struct perf_origin origin = record->origin;
    origin.time--;
    origin.id = 0;
    perf_writer_aux(recorder->file.writer, &origin, 0, 0, PERF_AUX_FLAG_COLLISION);
}

/* Takes those in `recorder->records`. Returns whether the kernel stopped this CPU's trace. */
static bool take_records(struct recorder *recorder, struct cpu_ring *ring)
{
    struct cursor records = cursor_of(recorder->records.bytes, recorder->records.size);
    bool is_tracking = ring->role == ROLE_TRACKING, stopped = false;
    for (struct kernel_record record; kernel_record_next(&records, &record);) {
        ring->lost += kernel_record_lost(&record);
        enum sink_news news =
            is_tracking ? SINK_NO_NEWS : sinks_note(&recorder->sinks, ring, &record);
        if (news == SINK_MISSED_THREAD)
            note_pause_before(recorder, &record);
        if (news == SINK_WRAPPED)
            stopped = true;
        else if (news != SINK_REFUSED)
            stopped |= losses_count(&recorder->losses, &record, is_tracking);
        if (!is_wanted(recorder, &record))
            continue;
        struct process_change change;
        if (is_tracking && process_change_parse(&record, &change))
            note_change(recorder, &change);
        else
            keep_record(recorder, ring, &record);
    }
    return stopped;
}

static bool read_records(struct recorder *recorder, struct cpu_ring *ring)
{
    recorder->records.size = 0;
    ring_take_records(&ring->ring, &recorder->records);
    return take_records(recorder, ring);
}

/* The kernel reports a loss with its ring's next record, and at the end there is none. Its count
 * also holds samples that it discarded on purpose, which no larger ring would have kept. */
static void note_last_losses(struct recorder *recorder, uint64_t end)
{
    VECTOR_EACH (ring, &recorder->setup.events.rings) {
        uint64_t lost = event_set_count_lost(&recorder->setup.events, *ring);
        if ((*ring)->role == ROLE_TRIGGER || lost <= (*ring)->lost ||
            !(*ring)->ring.may_have_been_full)
            continue;
        const uint64_t body[] = {0, lost - (*ring)->lost};
        recorder->records.size = 0;
        kernel_record_append(
            &recorder->records, PERF_RECORD_LOST,
            &(struct perf_origin){.pid = -1, .tid = -1, .cpu = (*ring)->cpu, .time = end},
            cursor_of(body, sizeof body));
        take_records(recorder, *ring);
    }
}

/* Returns whether there was any. */
static bool copy_trace(struct recorder *recorder, struct cpu_ring *ring)
{
    struct perf_auxtrace trace;
    size_t size =
        ring->ring.aux && !recorder->options->snapshot ? ring_peek_aux(&ring->ring, &trace) : 0;
    if (!size)
        return false;
    record_file_add_trace(&recorder->file, ring, &trace);
    ring_release_aux(&ring->ring, size);
    return true;
}

static void read_rings(struct recorder *recorder, bool is_tracing)
{
    struct event_set *events = &recorder->setup.events;
    VECTOR_EACH (ring, &events->rings)
        if ((*ring)->role == ROLE_TRACKING)
            read_records(recorder, *ring);
    VECTOR_EACH (ring, &events->rings) {
        if ((*ring)->role != ROLE_TRACE)
            continue;
        bool stopped = read_records(recorder, *ring);
        /* A ring that is full when a thread is scheduled stops the trace, with no record. */
        stopped |= copy_trace(recorder, *ring);
        if (stopped && is_tracing)
            event_set_restart_trace(events, *ring);
    }
    wakeup_filter_end_round(&recorder->wakeups);
    if (!recorder->options->snapshot)
        record_file_end_round(&recorder->file);
}

static uint64_t time_until_drain(struct recorder *recorder)
{
    return recorder->sinks.drains
               ? sinks_time_left(&recorder->sinks, record_clock_now(&recorder->setup.clock))
               : UINT64_MAX;
}

static void drain_sinks(struct recorder *recorder)
{
    struct record_setup *setup = &recorder->setup;
    uint64_t start = record_clock_now(&setup->clock);
    event_set_enable_source(&setup->events, false);
    /* The next drain gets only the room that its ring has when the trace starts. */
    VECTOR_EACH (ring, &setup->events.rings) {
        struct perf_auxtrace trace;
        if ((*ring)->ring.aux && ring_peek_aux(&(*ring)->ring, &trace) > (*ring)->ring.aux_size / 2)
            copy_trace(recorder, *ring);
    }
    event_set_enable_source(&setup->events, true);
    sinks_note_pause(&recorder->sinks, start, record_clock_now(&setup->clock));
    read_rings(recorder, true);
    sinks_end_pause(&recorder->sinks);
}

static void start_tracing(struct recorder *recorder)
{
    recorder->flight.since = record_clock_now(&recorder->setup.clock);
    if (target_starts_at_exec(&recorder->target))
        return;
    event_set_enable(&recorder->setup.events, ROLE_TRACE, true);
    event_set_enable(&recorder->setup.events, ROLE_TRIGGER, true);
}

static bool prepare(struct recorder *recorder, struct error *error)
{
    const struct record_options *options = recorder->options;
    struct record_setup *setup = &recorder->setup;
    if (!(recorder->first_writer = perf_writer_open(options->output, error)))
        return false;
    recorder->claim = perf_writer_extend_claim(recorder->first_writer);
    return take_over_signals(recorder, error) &&
           target_open(&recorder->target, options, &recorder->original_mask, error) &&
           target_check_output(&recorder->target, options->output, error) &&
           source_configure(&setup->source, options,
                            options->source != RECORD_SAMPLE &&
                                target_may_run_go(&recorder->target),
                            recorder->warnings, error) &&
           tracefs_events_find(&setup->tracepoints, options, error) &&
           (!source_is_hardware(&setup->source) ||
            (record_clock_use_perf(&setup->clock, error) &&
             marker_start(&recorder->marker, &recorder->target, recorder->warnings, error))) &&
           attach_events(setup, &recorder->target, &recorder->trigger, recorder->warnings, error);
}

static bool begin_file(struct recorder *recorder, const char *path, struct error *error)
{
    struct perf_writer *writer =
        recorder->first_writer ? recorder->first_writer : perf_writer_open(path, error);
    recorder->first_writer = NULL;
    if (writer)
        record_file_begin(&recorder->file, writer, &recorder->setup);
    return writer != NULL;
}

static void warn_if_tsc_is_unknown(struct recorder *recorder)
{
    const struct source *source = &recorder->setup.source;
    if (source->kind == RECORD_PT && pmu_term(&source->pmu, &source->config, "tsc") &&
        !record_clock_conversion(&recorder->setup.clock).mult)
        warnings_add(recorder->warnings,
                     "it does not with kvm-clock or an unstable TSC; see 'dmesg | grep -i tsc'",
                     "the kernel does not relate the TSC to its own clock: times will be in ticks, "
                     "and threads that share a CPU cannot be told apart");
}

static bool begin(struct recorder *recorder, struct error *error)
{
    const struct record_options *options = recorder->options;
    recorder->code = code_store_new(options->no_code_cache        ? KEEP_NO_CODE
                                    : record_is_cpu_wide(options) ? KEEP_HIDDEN_CODE
                                                                  : KEEP_ALL_CODE);
    if (options->pids.count)
        VECTOR_EACH (pid, &recorder->target.processes.ids)
            code_store_hold_root(recorder->code, *pid);
    sinks_watch(&recorder->sinks, &recorder->setup.source, &recorder->setup.events,
                !options->snapshot);
    warn_if_tsc_is_unknown(recorder);
    recorder->wakeups.woken_offset = recorder->setup.tracepoints.woken_offset;
    recorder->flight.limit = attach_history_size(&recorder->setup);
    if (!options->snapshot && !begin_file(recorder, options->output, error))
        return false;
    /* Tracking starts first, so that no change falls between /proc and the kernel's records. */
    if (!target_starts_at_exec(&recorder->target))
        event_set_enable(&recorder->setup.events, ROLE_TRACKING, true);
    if (options->kernel && !note_kernel(recorder, error))
        return false;
    target_describe(&recorder->target, note_existing, recorder);
    start_tracing(recorder);
    uint64_t now = clock_nanoseconds(CLOCK_MONOTONIC);
    recorder->deadline = options->duration && options->duration < UINT64_MAX - now
                             ? now + options->duration
                             : UINT64_MAX;
    return launch_release(&recorder->target.launch, error);
}

static void stop_recording(struct recorder *recorder)
{
    event_set_close(&recorder->setup.events);
    marker_finish(&recorder->marker, recorder->warnings);
    if (recorder->claim >= 0)
        close(recorder->claim);
    recorder->claim = -1;
    recorder->is_done = true;
}

static void free_recorder(struct recorder *recorder)
{
    struct record_setup *setup = &recorder->setup;
    stop_recording(recorder);
    perf_writer_discard(recorder->first_writer);
    jit_keeper_free(&recorder->jit);
    record_file_discard(&recorder->file);
    code_store_free(recorder->code);
    flight_free(&recorder->flight);
    sinks_free(&recorder->sinks);
    trigger_free(&recorder->trigger);
    wakeup_filter_free(&recorder->wakeups);
    target_free(&recorder->target);
    record_clock_close(&setup->clock);
    tracefs_events_free(&setup->tracepoints);
    source_free(&setup->source);
    buffer_free(&recorder->records);
    if (recorder->signals >= 0) {
        /* A signal that came too late to matter must not kill us now. */
        struct signalfd_siginfo late;
        while (read(recorder->signals, &late, sizeof late) > 0)
            continue;
        close(recorder->signals);
        sigprocmask(SIG_SETMASK, &recorder->original_mask, NULL);
    }
    free(recorder->path);
    free(recorder);
}

struct recorder *recorder_start(const struct record_options *options, struct warnings *warnings,
                                struct error *error)
{
    struct recorder *recorder = xcalloc(1, sizeof *recorder);
    recorder->options = recorder->setup.options = options;
    recorder->warnings = warnings;
    recorder->signals = recorder->claim = -1;
    if (prepare(recorder, error) && begin(recorder, error))
        return recorder;
    free_recorder(recorder);
    return NULL;
}

enum record_source recorder_source(const struct recorder *recorder)
{
    return recorder->setup.source.kind;
}

bool recorder_is_done(const struct recorder *recorder)
{
    return recorder->is_done;
}

static enum save_cause read_signals(struct recorder *recorder, bool *child_changed)
{
    struct signalfd_siginfo signal;
    while (read(recorder->signals, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD) {
            *child_changed = true;
        } else if (signal.ssi_signo != SIGUSR2) {
            /* Ctrl-C has reached the command already. */
            recorder->should_end_command = signal.ssi_code != SI_KERNEL;
            return SAVED_ON_INTERRUPT;
        } else if (recorder->options->snapshot) {
            return SAVED_ON_REQUEST;
        }
    }
    return SAVED_NOT_YET;
}

#define DETACHED "the kernel stopped recording when a set-user-ID or unreadable program began"

/* The kernel then takes a process's events away, as if it had ended. */
static void check_for_detachment(struct recorder *recorder)
{
    if (recorder->was_detached || !event_set_has_no_threads(&recorder->setup.events))
        return;
    VECTOR_EACH (pid, &recorder->target.processes.ids)
        recorder->was_detached |= procfs_is_running(*pid);
    if (recorder->was_detached)
        warnings_add(recorder->warnings, "attach to that program with -p, as root", DETACHED);
}

/* Waits a moment, and either reads the rings or finds a reason to save. */
static enum save_cause step(struct recorder *recorder, struct trigger_hit *hit)
{
    uint64_t now = clock_nanoseconds(CLOCK_MONOTONIC);
    uint64_t until = trigger_is_behind(&recorder->trigger)
                         ? now
                         : LESSER(recorder->next_tick, recorder->deadline);
    uint64_t until_drain = time_until_drain(recorder);
    uint64_t wait = LESSER(until - LESSER(now, until), until_drain);
    event_set_wait(&recorder->setup.events, recorder->signals,
                   (int)((wait + MILLISECOND - 1) / MILLISECOND));
    if (trigger_has_fired(&recorder->trigger, &recorder->setup.events, hit))
        return SAVED_ON_TRIGGER;
    check_for_detachment(recorder);
    bool child_changed = false;
    enum save_cause cause = read_signals(recorder, &child_changed);
    if (cause != SAVED_NOT_YET)
        return cause;
    now = clock_nanoseconds(CLOCK_MONOTONIC);
    bool is_tick = now >= recorder->next_tick;
    if ((is_tick || child_changed) && target_has_ended(&recorder->target)) {
        if (trigger_has_fired(&recorder->trigger, &recorder->setup.events, hit))
            return SAVED_ON_TRIGGER;
        return WIFSIGNALED(recorder->target.launch.wait_status) ? SAVED_AT_CRASH : SAVED_AT_EXIT;
    }
    if (now >= recorder->deadline) {
        recorder->should_end_command = true;
        return SAVED_AT_DEADLINE;
    }
    read_rings(recorder, true);
    if (!time_until_drain(recorder))
        drain_sinks(recorder);
    if (is_tick) {
        if (recorder->sinks.wants_retry)
            event_set_enable_source(&recorder->setup.events, true);
        recorder->sinks.wants_retry = false;
        recorder->next_tick = now + TICK;
        if (recorder->file.writer)
            perf_writer_checkpoint(recorder->file.writer);
    }
    return SAVED_NOT_YET;
}

static void report_problems(struct recorder *recorder, const struct saved_file *saved)
{
    bool lacks_trace =
        recorder->setup.source.kind == RECORD_PT && saved->size && !saved->trace_bytes;
    losses_report(&recorder->losses, !lacks_trace, recorder->warnings);
    code_store_settle(recorder->code, recorder->warnings);
    marker_note_unmarked(&recorder->marker, code_store_unmarked_go(recorder->code),
                         recorder->warnings);
    if (recorder->trigger.lost)
        warnings_add(recorder->warnings, "trigger on a function that is called less often",
                     "the trigger could not keep up, and may have missed a slow call (hits: %s)",
                     text_count(recorder->trigger.lost).text);
    recorder->trigger.lost = 0;
    if (recorder->setup.source.compresses_returns && code_store_saw_go(recorder->code))
        warnings_add(recorder->warnings, "record again with --terms noretcomp",
                     "Go code ran with return compression on, which its stack switches may defeat");
}

/* Readers can count the gaps, but not how long the sinks went unread. */
static void report_sinks(struct recorder *recorder, uint64_t length)
{
    struct warnings losses = {0};
    sinks_report(&recorder->sinks, length, &losses);
    VECTOR_EACH (loss, &losses.list) {
        warnings_add(recorder->warnings, loss->hint, "%s", loss->message);
        perf_writer_caveat(recorder->file.writer, loss->message);
    }
    warnings_free(&losses);
}

static bool save(struct recorder *recorder, struct saved_file *saved, struct error *error)
{
    const struct record_options *options = recorder->options;
    struct record_setup *setup = &recorder->setup;
    event_set_enable(&setup->events, ROLE_TRACE, false);
    uint64_t end = record_clock_now(&setup->clock);
    event_set_enable(&setup->events, ROLE_TRIGGER, false);
    read_rings(recorder, false);
    note_last_losses(recorder, end);
    free(recorder->path);
    saved->path = recorder->path =
        recorder->saved_files++ ? xasprintf("%s.%" PRIu64, options->output, recorder->saved_files)
                                : xstrdup(options->output);
    uint64_t length = end - recorder->flight.since;
    saved->covers = (struct coverage){.end = end, .least = length, .most = length};
    if (options->snapshot) {
        if (!begin_file(recorder, saved->path, error))
            return false;
        saved->covers = flight_write(&recorder->flight, &recorder->file, end);
    }
    saved->covers.has_one_sink = recorder->sinks.users.count && sinks_are_one(&recorder->sinks);
    report_sinks(recorder, length);
    if (options->kernel && !options->no_code_cache)
        bpf_programs_keep_code(recorder->file.writer);
    jit_keeper_write(&recorder->jit, recorder->file.writer, record_clock_offset(&setup->clock),
                     recorder->warnings);
    if (recorder->was_detached)
        perf_writer_ended_early(recorder->file.writer, DETACHED);
    return record_file_finish(&recorder->file, saved, error);
}

bool recorder_save_next(struct recorder *recorder, struct saved_file *saved, struct error *error)
{
    *saved = (struct saved_file){0};
    const struct perf_writer *writer = recorder->file.writer;
    while (saved->cause == SAVED_NOT_YET && !(writer && perf_writer_has_failed(writer)))
        saved->cause = step(recorder, &saved->hit);
    bool written = save(recorder, saved, error);
    if (written && (saved->cause == SAVED_ON_TRIGGER || saved->cause == SAVED_ON_REQUEST) &&
        recorder->saved_files != recorder->options->max_snapshots &&
        !target_has_ended(&recorder->target)) {
        trigger_reset(&recorder->trigger, &recorder->setup.events);
        start_tracing(recorder);
    } else {
        stop_recording(recorder);
    }
    report_problems(recorder, saved);
    return written;
}

int recorder_finish(struct recorder *recorder)
{
    struct launch *launch = &recorder->target.launch;
    int sent = 0;
    while (!launch_has_ended(launch)) {
        if (recorder->should_end_command) {
            sent = sent ? SIGKILL : SIGTERM;
            kill(launch->pid, sent);
        }
        poll(&(struct pollfd){recorder->signals, POLLIN, 0}, 1, -1);
        bool child_changed;
        recorder->should_end_command = read_signals(recorder, &child_changed) == SAVED_ON_INTERRUPT;
    }
    int status = launch->wait_status;
    free_recorder(recorder);
    return sent && WIFSIGNALED(status) && WTERMSIG(status) == sent ? 0 : status;
}
