/* What every kind of CoreSight input comes down to: trace units, the buffers that they wrote to,
 * and the pieces of those that decode on their own. */
#ifndef DECODE_CORESIGHT_TRACE_H
#define DECODE_CORESIGHT_TRACE_H

#include "base/buffer.h"
#include "base/files/spool.h"
#include "decode/coresight/unit.h"
#include "decode/recording.h"

#define UNIT_LIMIT 4096

/* Unbroken trace. Decoding starts afresh in each. One with no bytes only tells of a loss. */
struct trace_buffer {
    struct cursor bytes;
    bool is_framed;
    uint32_t sink;    /* if it is framed: whose trace IDs it holds */
    uint32_t unit;    /* if not: who wrote it. With `is_of_cpu`: whose CPU collected it */
    int32_t pid, tid; /* who ran, where the trace does not say; -1 if unknown */
    uint64_t time;    /* perf's, when it was collected; 0 if unknown */
    bool after_hole, before_hole;
    bool is_of_cpu;  /* and not of a thread. A hole after it is then in the trace of `unit` alone */
    bool stops_unit; /* that hole lasts until the unit's next trace, whatever its CPU runs */
};

struct piece {
    uint32_t unit, buffer;
    uint64_t start, end; /* among all the bytes of the unit */
    size_t offset;       /* in the buffer: of a frame at or before its start */
    uint32_t skip;       /* the unit's bytes between that and its start */
    uint8_t id;          /* the trace ID in force at `offset` */
    /* A periodic sync only restates where flow is. A piece that is cut at one reads this many bytes
     * of the next, to learn where its last branch went. */
    uint32_t overlap;
    bool after_hole, before_hole;
    uint64_t start_time; /* its first timestamp, on the recording's clock */
    uint64_t next_time;  /* that of the unit's next piece; 0 if there is none */
    uint64_t since;      /* perf's time, at which the unit's earlier buffers had been collected */
    bool follows_loss;   /* of the unit's trace since then */
    bool shares_buffer;  /* with another unit's */
};

/* A stretch of perf's time in which a CPU's trace is missing. */
struct trace_hole {
    int32_t cpu;
    uint64_t from, until;
    uint64_t start_time; /* on the recording's clock */
    uint32_t buffer;     /* that it comes before */
};

/* A unit's bytes in a shared buffer, before its first sync there. On another clock than perf's,
 * what they hide can lie between any two runs that other units traced meanwhile. */
struct unsynced_bytes {
    uint64_t buffer;
    uint32_t unit;
    size_t offset;  /* in the buffer: no piece with a higher one began before they ended */
    uint64_t since; /* as in a piece */
    uint64_t until; /* on the recording's clock; UINT64_MAX if nothing bounds it */
};

/* Bytes of a unit that an earlier pass through the buffer left there. */
struct stale_range {
    uint32_t unit;
    uint64_t start, end;
};

enum time_source {
    TIME_FROM_INSTRUCTIONS,
    TIME_FROM_CYCLES,
    TIME_FROM_STAMPS,
};

enum coresight_input {
    CORESIGHT_PERF,
    CORESIGHT_SNAPSHOT,
    CORESIGHT_DUMP,
};

struct coresight {
    enum coresight_input input;
    VECTOR(struct trace_unit) units;
    VECTOR(struct trace_buffer) buffers; /* as they were recorded */
    VECTOR(struct piece) pieces;         /* by unit, then by start */
    VECTOR(struct stale_range) stale;
    VECTOR(struct trace_hole) holes;        /* those in which threads ran */
    VECTOR(struct unsynced_bytes) unsynced; /* by buffer */
    uint32_t pmu_type;
    bool is_snapshot, is_user_only;
    enum time_source time_source;
    uint64_t frequency;                /* of that source; 0 if unknown */
    struct time_conversion conversion; /* from stamps to perf's clock, where that is sound */
    VECTOR(struct aux_record) aux;     /* of a perf.data, until it is open */
    VECTOR(struct mapped_file) mapped;
    VECTOR(struct spool) spools;
    VECTOR(char *) files;
};

struct aux_record {
    uint64_t offset, size, flags, time;
    int32_t pid, tid, cpu;
    size_t sequence;
};

/* Gives the recording an empty one. */
struct coresight *trace_new(struct recording *recording, enum coresight_input input);
/* A new spool that lasts as long as `trace`. The pointer is valid until the next one is made. */
struct spool *trace_new_spool(struct coresight *trace);
/* Refuses the options of a raw dump, for an input that describes itself. */
bool trace_check_options(const struct recording *recording, const struct input_options *options,
                         struct error *error);
/* Adds `buffer`, split at any barrier. */
void trace_add_buffer(struct coresight *trace, struct trace_buffer buffer);
/* The last step of opening, once there are units and buffers: indexes and dates them. */
void trace_finish(struct recording *recording, const struct input_options *options,
                  struct warnings *warnings);
/* Cuts the buffers into pieces, and sets each unit's size. */
void trace_index(struct coresight *trace);
/* Chooses the recording's clock and dates the pieces. `clock_hz` is 0 if it is not given. */
void trace_choose_clock(struct recording *recording, uint64_t clock_hz, struct warnings *warnings);
/* Lists the holes, once the pieces are dated. */
void trace_find_holes(struct recording *recording);
/* Whether a run of `tid` that begins in `piece`, at `time` or later, may follow one of its own that
 * no hole could be placed for. */
bool trace_may_hide_run(const struct recording *recording, const struct piece *piece, int32_t tid,
                        uint64_t time);
/* A timestamp, or a count of cycles or instructions, on the recording's clock. */
uint64_t trace_time(const struct coresight *trace, uint64_t count);
/* Finds what follows a debug halt without resuming from it. */
void trace_find_stale(struct coresight *trace);
/* Whether any of those bytes of a unit is stale. */
bool trace_has_stale(const struct coresight *trace, uint32_t unit, uint64_t start, uint64_t end);

/* Reads the bytes of a piece, without frames, a window at a time. Start zeroed; it can be started
 * again. */
struct piece_reader {
    struct buffer window;
    struct cursor rest;
    uint64_t skip, left;
    bool is_framed;
    uint8_t id, wanted_id;
    /* Unless NULL, the window moves on by single frames, and this learns where each is. */
    void (*before_frame)(void *context, const uint8_t *at);
    void *context;
};

void piece_reader_start(struct piece_reader *reader, const struct coresight *trace,
                        const struct piece *piece, bool with_overlap);
/* Moves the window on, keeping its last `keep` bytes. Returns false if there were no more. */
bool piece_reader_next(struct piece_reader *reader, size_t keep);
void piece_reader_free(struct piece_reader *reader);

#endif
