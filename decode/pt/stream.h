/* A stream's chunks as one row of bytes, and its cutting into spans at PSB packets. */
#ifndef DECODE_PT_STREAM_H
#define DECODE_PT_STREAM_H

#include "base/buffer.h"
#include "decode/decoder.h"

enum {
    /* Enough for the packets that follow a PSB and give the state there. */
    PSB_GROUP_LIMIT = 512,
};

/* A span's `start` and `end` are positions: the chunk's index, then the offset in it. */
enum {
    POSITION_OFFSET_BITS = 36
};

/* A CPU that ran threads and has no trace is numbered after the streams, by its place in the
 * schedule. For its span, this fills in `no_trace` and returns that. */
const struct trace_stream *pt_stream_of(const struct recording *recording, const struct span *span,
                                        struct trace_stream *no_trace);
/* A position's offset in the AUX buffer. */
uint64_t pt_stream_offset(const struct trace_stream *stream, uint64_t position);
/* The offset of the first PSB from that position on, or UINT64_MAX. */
uint64_t pt_stream_next_sync(const struct trace_stream *stream, uint64_t position);
/* Gives the span's bytes, and in `next` the start of the span after it. They lie in `copy`: one
 * sweep brings them into the cache sooner than the decoder's own reads would. */
struct cursor pt_stream_bytes(const struct trace_stream *stream, const struct span *span,
                              struct buffer *copy, struct cursor *next);
/* A counter value from about the time of the span, or 0. */
uint64_t pt_stream_reference(const struct trace_stream *stream, const struct span *span);

bool pt_stream_plan(const struct decoder_options *options, struct span_list *list,
                    struct warnings *warnings, struct error *error);

#endif
