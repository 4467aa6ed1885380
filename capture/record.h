/* Records with perf_event_open: a branch trace or timer samples, and all that decoding needs. */
#ifndef CAPTURE_RECORD_H
#define CAPTURE_RECORD_H

#include "base/warnings.h"

#include <stdint.h>

enum record_source {
    RECORD_HARDWARE, /* whichever of the next two the machine has */
    RECORD_PT,
    RECORD_CORESIGHT,
    RECORD_SAMPLE,
};

enum record_timing {
    TIMING_NORMAL,
    TIMING_NONE,
    TIMING_COARSE,
    TIMING_FINE,
};

/* Where the call stack of a sample comes from. */
enum record_call_graph {
    CALL_GRAPH_FP,
    CALL_GRAPH_DWARF,
    CALL_GRAPH_LBR,
};

/* Zero is each field's default, but for `output` and `max_snapshots`. */
struct record_options {
    const char *output;
    char *const *command_line; /* the recorder's own, to keep in the file; ends with NULL */
    uint64_t duration;
    bool compress;
    bool no_code_cache;
    bool mark, no_mark; /* Go programs: by default a command is marked, and `pids` are not */

    char *const *command; /* ends with NULL; with `cpus` or `all_cpus`, it only sets the length */
    VECTOR(uint64_t) pids;
    VECTOR(uint64_t) cpus;
    bool all_cpus;

    enum record_source source;
    enum record_timing timing;
    bool kernel;
    uint64_t buffer_size; /* for each CPU */
    uint64_t frequency;
    enum record_call_graph call_graph;
    uint64_t call_graph_limit; /* frames, or with DWARF the bytes of stack; below 64 Ki */
    const char *terms, *sink;
    VECTOR(const char *) filters; /* these and `trigger` need exactly one process */
    bool sched, syscalls;

    bool snapshot;
    const char *trigger;
    uint64_t slower_than;
    uint64_t max_snapshots; /* 0 for no limit */
};

static inline bool record_is_cpu_wide(const struct record_options *options)
{
    return options->all_cpus || options->cpus.count;
}

enum save_cause {
    SAVED_NOT_YET,
    SAVED_AT_EXIT,
    SAVED_AT_CRASH,
    SAVED_AT_DEADLINE,
    SAVED_ON_INTERRUPT,
    SAVED_ON_REQUEST, /* SIGUSR2 */
    SAVED_ON_TRIGGER,
};

struct trigger_hit {
    int32_t tid;
    uint64_t duration; /* of the slow call */
};

/* For how many nanoseconds before its end no CPU has overwritten a file's trace. Where the recorder
 * cannot tell, it gives bounds. */
struct coverage {
    uint64_t end; /* on the recording's clock */
    uint64_t least, most;
    bool has_one_sink; /* all trace came through one CoreSight sink */
};

struct saved_file {
    const char *path; /* valid until the next call on the recorder */
    enum save_cause cause;
    struct trigger_hit hit;
    uint64_t size, trace_bytes, samples;
    struct coverage covers;
};

struct recorder;

/* Starts the command, if there is one, and the recording. The recorder takes over SIGINT, SIGTERM,
 * SIGHUP, SIGUSR2 and SIGCHLD. `options` and `warnings` must outlive it. */
struct recorder *recorder_start(const struct record_options *options, struct warnings *warnings,
                                struct error *error);
/* Never RECORD_HARDWARE. */
enum record_source recorder_source(const struct recorder *recorder);
/* Records until the next file is complete: the whole recording, or one snapshot. */
bool recorder_save_next(struct recorder *recorder, struct saved_file *saved, struct error *error);
bool recorder_is_done(const struct recorder *recorder);
/* Waits for the command, which is told to end if the recording was interrupted or timed out, and
 * frees `recorder`. Returns its status as from waitpid, or 0 if it ended because it was told to. */
int recorder_finish(struct recorder *recorder);

#endif
