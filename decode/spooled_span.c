#include "decode/spooled_span.h"

#include <stdlib.h>

enum {
    BATCH_EVENTS = 1024
};

struct spooler {
    struct flow_buffer buffer;
    struct spooled_span *span;
    uint32_t count;
    bool overlaps; /* other spans, in time */
    struct flow_event batch[BATCH_EVENTS];
};

/* A thread can only move to another CPU where its flow breaks off, so runs end there. */
static void spool_events(struct flow_buffer *buffer)
{
    struct spooler *spooler = (struct spooler *)buffer;
    struct spooled_span *span = spooler->span;
    for (const struct flow_event *event = buffer->start; event < buffer->next;
         event++, spooler->count++) {
        if (spooler->count &&
            (event->kind == FLOW_THREAD || (event->kind == FLOW_ON && spooler->overlaps)))
            vector_push(&span->run_ends, spooler->count);
        span->flow.end_time = event->time;
    }
    size_t size = (size_t)(buffer->next - buffer->start) * sizeof *buffer->start;
    span->has_failed =
        span->has_failed || !spool_append(&span->spool, buffer->start, size, &span->failure);
    buffer->next = buffer->start;
}

void spooled_span_decode(struct spooled_span *span, struct spans *spans, unsigned worker,
                         size_t index)
{
    struct spooler spooler = {.span = span, .overlaps = !spans->list.is_counted};
    spooler.buffer = (struct flow_buffer){spooler.batch, spooler.batch,
                                          spooler.batch + BATCH_EVENTS, spool_events};
    spans_decode(spans, worker, index, &spooler.buffer);
    vector_push(&span->run_ends, spooler.count);
    struct cursor bytes = {0};
    span->has_failed = span->has_failed || !spool_finish(&span->spool, &bytes, &span->failure);
    span->flow.events = (const struct flow_event *)bytes.at;
    span->flow.run_ends = span->run_ends.items;
    span->flow.run_count = span->has_failed ? 0 : span->run_ends.count;
}

void spooled_span_free(struct span_flow *flow)
{
    struct spooled_span *span = (struct spooled_span *)flow;
    spool_free(&span->spool);
    vector_free(&span->run_ends);
    free(span);
}
