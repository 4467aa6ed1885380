/* Decodes a recording's spans on several threads, and hands over the results in order. */
#ifndef DECODE_SPANS_H
#define DECODE_SPANS_H

#include "decode/decoder.h"

/* What becomes of a span's events on the thread that decodes it. `worker` is below `jobs`. */
struct span_job {
    /* Calls `span_pool_decode`, and returns a result that is not NULL. */
    void *(*run)(void *context, unsigned worker, size_t index);
    /* Frees a result that was never taken. */
    void (*discard)(void *context, void *result);
    void *context;
    unsigned jobs; /* threads in all, the caller's included; it is worker 0 */
};

struct span_pool;

/* Plans the spans. No job runs before the first span_pool_next. */
struct span_pool *span_pool_new(const struct decoder_options *options, const struct span_job *job,
                                struct warnings *warnings, struct error *error);
void span_pool_free(struct span_pool *pool);

const struct span_list *span_pool_spans(const struct span_pool *pool);
/* Decodes span `index` into `out` with that worker's decoder, and drains what is left. Returns how
 * often a time was raised so as not to step back. */
uint64_t span_pool_decode(struct span_pool *pool, unsigned worker, size_t index,
                          struct flow_buffer *out);
/* The next span's result, which the caller then owns; NULL after the last. Workers stay a bounded
 * number of spans ahead. */
void *span_pool_next(struct span_pool *pool);

#endif
