/* The perf.data container, in its file, pipe and directory forms: events, features and records. */
#ifndef DECODE_PERFDATA_PERFDATA_H
#define DECODE_PERFDATA_PERFDATA_H

#include "base/files/spool.h"
#include "base/formats/perf_format.h"
#include "base/map.h"
#include "base/text.h"
#include "base/warnings.h"
#include "base/workers.h"
#include "image/image.h"

struct perf_event {
    struct perf_event_attr attr; /* zero beyond what the file has */
    const char *name;            /* NULL if the file does not say */
    uint64_t samples;
    bool is_profiled; /* its samples are the ones that are drawn and totalled */
};

/* A run of records: the data section, or one data.N file of a directory. */
struct perf_part {
    struct cursor bytes; /* whole records only, but for the trace of the last AUXTRACE */
    uint64_t offset;     /* in its file */
    struct spool spool;
    struct cursor expanded;         /* what its compressed records hold */
    VECTOR(uint64_t) expanded_ends; /* how far each of them reaches into that */
};

struct record_count {
    uint32_t type;
    uint64_t count;
};

struct perfdata {
    const char *name; /* for messages */
    bool is_pipe;
    bool is_incomplete;           /* cut, damaged, or left by a killed recorder */
    VECTOR(const char *) caveats; /* why it is incomplete, and what else its recorder said */
    VECTOR(struct perf_event) events;
    struct map events_by_id; /* an index, plus 1 */
    struct cursor features[PERF_FEATURE_LIMIT];
    VECTOR(struct perf_part) parts;
    VECTOR(struct record_count) counts; /* by type */
    struct tracepoints *tracepoints;    /* decode/perfdata/tracepoints.h; NULL if there are none */
    uint64_t first_time, last_time;     /* of the records that have one */
};

/* Whether `bytes` start as any version of perf.data does. */
bool perfdata_has_magic(struct cursor bytes);
/* `files[0]` has the header; the rest are the data.N files of a directory. Their bytes and `name`
 * must outlive the result. */
struct perfdata *perfdata_open(const char *name, const struct cursor *files, size_t file_count,
                               struct workers *workers, struct warnings *warnings,
                               struct error *error);
/* Takes NULL. */
void perfdata_close(struct perfdata *perfdata);

uint64_t perfdata_count(const struct perfdata *perfdata, uint32_t type);
bool perfdata_has_switch_records(const struct perfdata *perfdata);
/* A feature that is one string, or NULL. */
const char *perfdata_text(const struct perfdata *perfdata, enum perf_feature feature);
/* Steps over a string in the form that features use. */
const char *perf_feature_read_string(struct cursor *feature);

struct perf_record {
    uint32_t type;
    uint16_t misc;
    struct cursor body;    /* what follows the 8-byte header, sample ID included */
    struct cursor payload; /* of AUXTRACE and TRACING_DATA; `overrun` if it is cut */
    uint64_t offset;       /* in its file; for one that was compressed, in the expanded bytes */
    bool was_compressed;
};

/* A place among the records. Start with {.perfdata = perfdata}. A copy goes on from the same place.
 */
struct record_iterator {
    const struct perfdata *perfdata;
    uint32_t part, compressed_seen;
    uint64_t offset, expanded_offset;
};

/* Gives every record in the file's order; those inside a compressed one follow it. */
bool record_next(struct record_iterator *iterator, struct perf_record *record);
/* Steps over one record and its payload. Returns false, and stays put, if no whole one is there. */
bool record_read(struct cursor *bytes, struct perf_record *record);
bool record_type_is_known(uint32_t type);
/* "MMAP2", or "UNKNOWN_200". */
struct short_text record_type_name(uint32_t type);

/* A SAMPLE, or the sample ID at the end of another record of the kernel's. */
struct perf_sample {
    const struct perf_event *event; /* NULL if the record has no sample ID */
    int32_t pid, tid, cpu;          /* -1 if unknown */
    uint64_t id, time, ip, period;  /* 0 if unknown */
    struct cursor chain, raw;
    struct cursor branches;       /* struct perf_branch_entry, the latest first */
    struct cursor user_registers; /* 8 bytes for each bit of the event's sample_regs_user */
    struct cursor user_stack;     /* from the stack pointer up */
    struct cursor aux;            /* the trace that led up to it */
    bool is_32_bit;               /* the code that those registers belong to */
    bool is_stack_cut;            /* it filled all the room that it had */
};

/* Returns false if the record is too short for its event. */
bool record_sample(const struct perfdata *perfdata, const struct perf_record *record,
                   struct perf_sample *sample);

/* MMAP and MMAP2. */
struct mmap_record {
    int32_t pid, tid;
    uint64_t start, size, offset;
    struct build_id build_id;
    bool is_code;
    const char *path;
};

bool record_mmap(const struct perf_record *record, struct mmap_record *mmap);

/* BUILD_ID, which is also the form of each entry of that feature. */
bool record_build_id(const struct perf_record *record, struct build_id *id, const char **path);

#endif
