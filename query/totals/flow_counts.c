#include "query/totals/flow_counts.h"

#include "base/memory.h"
#include "query/folded/span_batches.h"

/* An event is part of it if the span's instruction count there is from `first` to `last`. */
struct stretch {
    uint64_t first, last;
    uint64_t thread; /* as flow_thread_key gives it */
};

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
    const struct stretch *next, *end;
    uint64_t thread, instructions;
    struct flow_event events[256];
};

static bool is_selected(struct span_count *count, const struct flow_event *event)
{
    while (count->next < count->end && count->next->last < event->instructions)
        count->next++;
    for (const struct stretch *stretch = count->next;
         stretch < count->end && stretch->first <= event->instructions; stretch++)
        if (stretch->thread == count->thread)
            return true;
    return false;
}

static void count_events(struct flow_buffer *buffer)
{
    struct span_count *count = (struct span_count *)buffer;
    for (const struct flow_event *event = buffer->start; event < buffer->next; event++) {
        uint64_t time = count->span->origin + event->time;
        /* A FLOW_THREAD ends the last thread's run. */
        if (time >= count->plan->from && time <= count->plan->until && is_selected(count, event))
            totals_add_flow(count->totals, event, event->instructions - count->instructions,
                            count->span->trace_id);
        count->instructions = event->instructions;
        if (event->kind == FLOW_THREAD)
            count->thread = flow_thread_key(&event->thread);
    }
    buffer->next = buffer->start;
}

static int compare_stretches(const void *a, const void *b)
{
    const struct stretch *left = a, *right = b;
    return left->last != right->last ? COMPARE(left->last, right->last)
                                     : COMPARE(left->first, right->first);
}

static void count_span(void *context, unsigned worker, uint32_t span, const void *items,
                       size_t size)
{
    struct flow_counts *counts = context;
    struct spans *spans = counts->query->store->spans;
    struct stretch *stretches =
        memcpy(xcalloc(size, sizeof *stretches), items, size * sizeof *stretches);
    qsort(stretches, size, sizeof *stretches, compare_stretches);
    struct span_count count = {.plan = &counts->query->plan,
                               .span = &spans->list.spans.items[span],
                               .totals = &counts->totals[worker],
                               .next = stretches,
                               .end = stretches + size};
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
    const struct track *thread = &counts->query->timeline->tracks.items[event->thread];
    /* What happens at the count where two stretches meet belongs to the first. */
    struct stretch stretch = {event->instructions + !event->detail,
                              event->instructions + event->instruction_count,
                              thread->id + (thread->kind == TRACK_CORE ? FLOW_CORE_THREAD : 0)};
    if (stretch.first <= stretch.last)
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
