/* Gathers a perf.data's AUX data into the streams of a recording. */
#ifndef DECODE_PERFDATA_AUX_STREAMS_H
#define DECODE_PERFDATA_AUX_STREAMS_H

#include "decode/perfdata/perfdata.h"
#include "decode/recording.h"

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
};

/* Takes an AUXTRACE record. */
void aux_streams_add_trace(struct aux_streams *streams, const struct perf_record *record);
/* Makes the chunks of PT ready to decode: no padding, no overlap, and holes marked. */
void aux_streams_join_pt(struct aux_streams *streams, bool is_snapshot);
/* Finds the process of each stream. The recording's threads must be known. */
void aux_streams_find_processes(struct aux_streams *streams);
void aux_streams_free(struct aux_streams *streams);

#endif
