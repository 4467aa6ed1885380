#include "query/totals/flow_counts.h"

#include "base/memory.h"
#include "query/folded/span_batches.h"
#include "query/stretches.h"

struct flow_counts {
    const struct query *query;
    struct span_batches *batches;
    struct totals totals[]; /* by worker */
};

struct span_count {
    struct flow_buffer buffer;
    const struct view_plan *plan;
    const struct span *span;
    struct totals *totals;
    struct stretch_finder finder;
    uint64_t instructions;
    struct flow_event events[256];
};

static void count_events(struct flow_buffer *buffer)
{
    struct span_count *count = (struct span_count *)buffer;
    for (const struct flow_event *event = buffer->start; event < buffer->next; event++) {
        const struct stretch *stretch = stretch_find(&count->finder, event);
        uint64_t time = stretch ? GREATER(count->span->origin + event->time, stretch->start) : 0;
        if (stretch && time >= count->plan->from && time <= count->plan->until)
            totals_add_flow(count->totals, event, event->instructions - count->instructions,
                            count->span->trace_id);
        count->instructions = event->instructions;
    }
    buffer->next = buffer->start;
}

static void count_span(void *context, unsigned worker, uint32_t span, const void *items,
                       size_t size)
{
    struct flow_counts *counts = context;
    struct spans *spans = counts->query->store->spans;
    struct stretch *stretches =
        memcpy(xcalloc(size, sizeof *stretches), items, size * sizeof *stretches);
    stretches_sort(stretches, size);
    struct span_count count = {.plan = &counts->query->plan,
                               .span = &spans->list.spans.items[span],
                               .totals = &counts->totals[worker],
                               .finder = {.next = stretches, .end = stretches + size}};
    count.buffer = (struct flow_buffer){count.events, count.events,
                                        count.events + COUNT_OF(count.events), count_events};
    spans_decode(spans, worker, span, &count.buffer);
    free(stretches);
}

struct flow_counts *flow_counts_new(const struct query *query)
{
    const struct spans *spans = query->store->spans;
    struct flow_counts *counts =
        xcalloc(1, sizeof *counts + workers_count(spans->workers) * sizeof *counts->totals);
    counts->query = query;
    counts->batches = span_batches_new(spans, sizeof(struct stretch), count_span, counts);
    return counts;
}

void flow_counts_add(struct flow_counts *counts, const struct timeline_event *event)
{
    struct stretch stretch = stretch_of(counts->query->timeline, event);
    span_batches_add(counts->batches, event->span, &stretch);
}

void flow_counts_end_span(struct flow_counts *counts, uint32_t span)
{
    span_batches_end_span(counts->batches, span);
}

void flow_counts_finish(struct flow_counts *counts, struct totals *totals)
{
    span_batches_finish(counts->batches);
    for (unsigned i = 0; i < workers_count(counts->query->store->spans->workers); i++) {
        const struct totals *more = &counts->totals[i];
        totals->instructions += more->instructions;
        totals->calls += more->calls;
        totals->returns += more->returns;
        totals->exceptions += more->exceptions;
        for (size_t id = 0; id < COUNT_OF(more->instructions_by_trace_id); id++)
            totals->instructions_by_trace_id[id] += more->instructions_by_trace_id[id];
    }
    free(counts);
}
