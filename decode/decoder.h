/* Cuts a recording into spans that decode on their own, and decodes them to flow. */
#ifndef DECODE_DECODER_H
#define DECODE_DECODER_H

#include "decode/flow.h"
#include "decode/recording.h"
#include "decode/watch.h"
#include "image/functions.h"

struct span {
    uint32_t stream;     /* as the protocol numbers them */
    uint32_t trace_id;   /* CoreSight's, or 0 */
    uint64_t start, end; /* bytes of the stream */
    uint64_t start_time; /* no event in it is earlier; 0 if the clock counts */
    bool after_hole;
    bool before_hole;
    uint64_t next_start_time; /* of its stream's next span, or 0 */

    /* The first cursor to pass measures these (decode/flow_cursor.h). */
    uint64_t origin;   /* what to add to its events' times; 0 unless the clock counts */
    uint64_t end_time; /* of its last event, on the recording's clock */
};

/* No event of a measured span is earlier. */
static inline uint64_t span_first_time(const struct span *span)
{
    return span->origin + span->start_time;
}

struct span_list {
    VECTOR(struct span) spans; /* by start time; if the clock counts, as they were recorded */
    bool is_counted;           /* times count from each span's start, whatever the clock's unit */
    bool is_measured;
};

struct decoder_options {
    const struct recording *recording;
    struct functions *functions;
    struct watches *watches;
    bool reference; /* use libipt or OpenCSD throughout */
};

/* One kind of trace. A decoder serves one thread; its events depend on the span alone. */
struct protocol {
    bool (*plan)(const struct decoder_options *options, struct span_list *list,
                 struct warnings *warnings, struct error *error);
    void *(*decoder_new)(const struct decoder_options *options);
    /* Writes FLOW_THREAD first and FLOW_END last. Bad trace is a gap, never a failure. Returns how
     * often a time had to be raised so as not to step back. */
    uint64_t (*decode)(void *decoder, const struct span *span, struct flow_buffer *out);
    void (*decoder_free)(void *decoder);
};

extern const struct protocol pt_protocol, coresight_protocol, mtb_protocol;

/* NULL for a source of anything but branches. */
const struct protocol *trace_source_protocol(enum trace_source source);
/* Returns NULL if the recording has no branch trace. */
const struct protocol *protocol_of(const struct recording *recording, struct error *error);

#endif
