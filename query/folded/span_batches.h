/* Gathers items by the span that they need, and hands each span's to a worker once the log is past
 * that span. Memory follows the spans that are open at one time. */
#ifndef QUERY_FOLDED_SPAN_BATCHES_H
#define QUERY_FOLDED_SPAN_BATCHES_H

#include "decode/spans.h"

/* It runs on any worker. The items are in the order in which they were added. */
typedef void span_batch_job(void *context, unsigned worker, uint32_t span, const void *items,
                            size_t count);

struct span_batches *span_batches_new(const struct spans *spans, size_t item_size,
                                      span_batch_job *job, void *context);
void span_batches_add(struct span_batches *batches, uint32_t span, const void *item);
void span_batches_end_span(struct span_batches *batches, uint32_t span);
/* Returns once every item has had its job, and frees `batches`. */
void span_batches_finish(struct span_batches *batches);

#endif
