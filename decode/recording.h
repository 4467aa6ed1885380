/* The index of an input of any kind: read once, then immutable and safe from several threads. */
#ifndef DECODE_RECORDING_H
#define DECODE_RECORDING_H

#include "base/files/fingerprint.h"
#include "base/formats/perf_format.h"
#include "base/warnings.h"
#include "decode/pt/filter.h"
#include "image/address_space.h"

enum trace_source {
    SOURCE_NONE,
    SOURCE_PT,
    SOURCE_CORESIGHT,
    SOURCE_SAMPLE,
    SOURCE_GO_TRACE,
    SOURCE_MTB,
    SOURCE_ITM,
};

/* As JSON spells it. */
const char *trace_source_name(enum trace_source source);
/* For people. */
const char *trace_source_title(enum trace_source source);

/* Most code needs to know only this of a source. */
enum recording_content {
    CONTENT_NONE,
    CONTENT_BRANCHES,
    CONTENT_SAMPLES,
    CONTENT_GO_EVENTS,
    CONTENT_ITM_EVENTS,
};

/* The last two count from the start of each span, and the spans are laid end to end. */
enum trace_clock {
    TRACE_CLOCK_NS,
    TRACE_CLOCK_TICKS,
    TRACE_CLOCK_CYCLES,
    TRACE_CLOCK_INSTRUCTIONS,
};

/* Bytes of trace. A packet can straddle two chunks; no two chunks overlap. */
struct trace_chunk {
    const uint8_t *bytes;
    size_t size;
    uint64_t aux_offset; /* in the kernel's AUX buffer */
    uint64_t reference;  /* the recorder's counter when it copied the chunk, or 0 */
    uint64_t sequence;   /* its place among the chunks of all streams */
    bool after_hole;     /* trace is missing just before it */
};

/* The trace of one CPU, or of one thread. */
struct trace_stream {
    int32_t cpu;      /* -1 for a thread's stream */
    int32_t pid, tid; /* whose events wrote it; -1 if unknown */
    VECTOR(struct trace_chunk) chunks;
    bool ends_in_hole; /* trace is missing after the last chunk */
};

struct pt_settings {
    unsigned mtc_period; /* one MTC packet for each 2^mtc_period ticks of the crystal clock */
    uint32_t tsc_ctc_numerator, tsc_ctc_denominator; /* 0 if unknown */
    uint32_t non_turbo_ratio;                        /* 0 if unknown */
    bool no_return_compression;
    bool dates_each_packet; /* by CYC packets, to within far less than a thread switch takes */
    unsigned errata;        /* decode/pt/errata.h */
    struct pt_filter filter;
};

struct recording {
    char *name;                     /* for messages */
    struct fingerprint fingerprint; /* of its files, and of the options that it was opened with */
    enum trace_source source;
    enum trace_clock clock;
    enum machine machine;
    bool emulated;
    bool has_kernel_events;   /* tracepoints that decode/sideband.h reports */
    bool shares_kernel_clock; /* so sideband times are times on its clock */
    struct time_conversion conversion;
    bool is_monotonic; /* times are CLOCK_MONOTONIC */
    bool has_wall_clock;
    int64_t wall_clock_offset; /* from a time here to nanoseconds since 1970 */
    VECTOR(char *) caveats;    /* what every output must say of it, such as that it ended early */
    VECTOR(struct trace_stream) streams;
    struct schedule *schedule; /* decode/schedule.h; NULL for a container other than perf.data */
    struct pt_settings pt;
    struct coresight *coresight; /* decode/coresight/ */
    struct mtb_trace *mtb;       /* decode/coresight/mtb.h */
    struct itm_trace *itm;       /* decode/itm.h; it can lie beside an ETM's trace */
    int task_watch;       /* the DWT comparator that watches the current task; -1 if not given */
    char *trigger;        /* the --trigger that it was recorded with, or NULL */
    bool is_slow_trigger; /* and --slower-than */
    char *fault;          /* what a Cortex-M's fault registers said, or NULL */
    struct perfdata *perfdata;     /* decode/perfdata/; NULL for other containers */
    struct processes *processes;   /* address spaces and names */
    struct input_storage *storage; /* what the pointers above point into */
};

struct input_options {
    const char *path;
    const char *symfs;
    const char *event;           /* which of the sampled events; NULL for the best */
    VECTOR(const char *) images; /* FILE[@ADDRESS] */
    VECTOR(const char *) etm;
    const char *core;
    const char *write_pointer;
    const char *protocol; /* of a raw dump that is no ETM's: mtb or itm */
    const char *fault;    /* a Cortex-M's fault registers: decode/fault.h */
    const char *task_watch;
    const char *trigger;        /* a pack says what ended the recording */
    bool is_emulated, is_cut;   /* a pack says so; the second, if its trace lacks its end */
    bool wants_itm;             /* a raw dump that the options do not describe is ITM */
    const char *address_filter; /* of Intel PT, in the kernel's syntax */
    uint64_t clock_hz;          /* turns ticks or cycles into nanoseconds; 0 if not given */
    struct workers *workers;    /* may help to open it; can be NULL */
};

enum recording_content recording_content(const struct recording *recording);

/* Tells the kind of input from its content. */
struct recording *recording_open(const struct input_options *options, struct warnings *warnings,
                                 struct error *error);
/* Takes NULL. */
void recording_close(struct recording *recording);
/* For the readers, while the recording is being opened. It copies `text`. */
void recording_add_caveat(struct recording *recording, const char *text);

/* The kernel's time at which to look up the code of flow at `time`. Where the trace has another
 * clock, it is when CoreSight's `fragment`, counted from 1, was collected; for 0, the very end. */
uint64_t recording_code_time(const struct recording *recording, uint32_t fragment, uint64_t time);
/* The code of a process at `time`; for an input with no processes, all its code. Never NULL. */
const struct address_space *recording_space(const struct recording *recording, int32_t pid,
                                            uint64_t time);
/* A thread's last name, or NULL. */
const char *recording_thread_name(const struct recording *recording, int32_t tid);
bool recording_has_thread(const struct recording *recording, int32_t tid);
/* The process of a thread, or `tid` if the recording does not say. */
int32_t recording_thread_pid(const struct recording *recording, int32_t tid);
/* The thread that created it; 0 if it was there before the recording. */
int32_t recording_thread_parent(const struct recording *recording, int32_t tid);
/* When the thread was created; false if it was there before the recording. */
bool recording_thread_birth(const struct recording *recording, int32_t tid, uint64_t *time);
/* A time on its clock, as nanoseconds since 1970; 0 if it has no wall clock. */
uint64_t recording_date(const struct recording *recording, uint64_t time);
/* All the bytes of an input that is one file, such as a Go trace. */
struct cursor recording_bytes(const struct recording *recording);

#endif
