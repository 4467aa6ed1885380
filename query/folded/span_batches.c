#include "query/folded/span_batches.h"

#include "base/buffer.h"
#include "base/memory.h"

enum {
    BATCHES_FOR_EACH_WORKER = 8
};

struct span_batch {
    uint32_t span;
    struct buffer items;
};

struct span_batches {
    span_batch_job *job;
    void *context;
    size_t item_size, span_count;
    struct work_queue *queue;
    struct span_batch *open[]; /* by span */
};

static void run_batch(void *context, unsigned worker, void *job)
{
    const struct span_batches *batches = context;
    struct span_batch *batch = job;
    batches->job(batches->context, worker, batch->span, batch->items.bytes,
                 batch->items.size / batches->item_size);
    buffer_free(&batch->items);
}

struct span_batches *span_batches_new(const struct spans *spans, size_t item_size,
                                      span_batch_job *job, void *context)
{
    size_t count = spans->list.spans.count;
    struct span_batches *batches = xcalloc(1, sizeof *batches + count * sizeof *batches->open);
    batches->job = job;
    batches->context = context;
    batches->item_size = item_size;
    batches->span_count = count;
    batches->queue = work_queue_new(
        spans->workers, (struct work){run_batch, NULL, batches, BATCHES_FOR_EACH_WORKER});
    return batches;
}

void span_batches_add(struct span_batches *batches, uint32_t span, const void *item)
{
    struct span_batch **batch = &batches->open[span];
    if (!*batch) {
        *batch = xcalloc(1, sizeof **batch);
        (*batch)->span = span;
    }
    buffer_append(&(*batch)->items, item, batches->item_size);
}

void span_batches_end_span(struct span_batches *batches, uint32_t span)
{
    if (!batches->open[span])
        return;
    if (work_queue_is_full(batches->queue))
        free(work_queue_take(batches->queue));
    work_queue_add(batches->queue, batches->open[span]);
    batches->open[span] = NULL;
}

void span_batches_finish(struct span_batches *batches)
{
    for (uint32_t span = 0; span < batches->span_count; span++)
        span_batches_end_span(batches, span);
    for (struct span_batch *done; (done = work_queue_take(batches->queue));)
        free(done);
    work_queue_free(batches->queue);
    free(batches);
}
