/* A recording's spans, and a decoder of them for each worker. */
#ifndef DECODE_SPANS_H
#define DECODE_SPANS_H

#include "base/workers.h"
#include "decode/decoder.h"

struct spans {
    struct span_list list;
    struct workers *workers;
    struct decoder_options options;
    const struct protocol *protocol;
    void **decoders; /* by worker */
};

/* Plans the spans; or copies `known`, unless that is NULL. Returns NULL on failure. */
struct spans *spans_new(const struct decoder_options *options, struct workers *workers,
                        const struct span_list *known, struct warnings *warnings,
                        struct error *error);
/* Takes NULL. */
void spans_free(struct spans *spans);
/* Frees what the decoders have learnt, which only costs time. No worker may be decoding. */
void spans_free_decoders(struct spans *spans);

/* Decodes span `index` into `out` with that worker's decoder, and drains what is left. Returns how
 * often a time was raised so as not to step back. */
uint64_t spans_decode(struct spans *spans, unsigned worker, size_t index, struct flow_buffer *out);

#endif
