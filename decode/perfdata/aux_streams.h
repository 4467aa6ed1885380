/* Gathers a perf.data's AUX data and thread switches into the streams of a recording. */
#ifndef DECODE_PERFDATA_AUX_STREAMS_H
#define DECODE_PERFDATA_AUX_STREAMS_H

#include "decode/perfdata/perfdata.h"
#include "decode/recording.h"

enum switch_kind {
    SWITCH_IN,     /* the thread runs from now on */
    SWITCH_VACATE, /* the thread leaves, and the record does not say who comes next */
};

struct cpu_switch {
    uint64_t time, order;
    int32_t cpu, tid;
    int32_t previous_tid; /* -1 if unknown */
    enum switch_kind kind;
};

/* A place where the kernel had to stop tracing, since the buffer was full. */
struct aux_hole {
    int32_t cpu, tid;
    uint64_t offset;
};

/* Start with {.recording = recording}. */
struct aux_streams {
    struct recording *recording;
    struct map by_ring; /* a stream's index, plus 1 */
    uint64_t chunk_count;
    VECTOR(struct aux_hole) holes;
    VECTOR(struct cpu_switch) switches;
};

/* Takes an AUXTRACE record. */
void aux_streams_add_trace(struct aux_streams *streams, const struct perf_record *record);
/* Makes the chunks of PT ready to decode: no padding, no overlap, and holes marked. */
void aux_streams_join_pt(struct aux_streams *streams, bool is_snapshot);
/* Says who ran on each stream. The recording's threads must be known. */
void aux_streams_assign_threads(struct aux_streams *streams);
void aux_streams_free(struct aux_streams *streams);

#endif
