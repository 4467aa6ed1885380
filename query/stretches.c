#include "query/stretches.h"

#include "base/memory.h"
#include "query/label_cutter.h"

struct stretch stretch_of(const struct timeline *timeline, const struct timeline_event *event)
{
    const struct track *thread = &timeline->tracks.items[event->thread];
    return (struct stretch){.first = event->instructions,
                            .last = event->instructions + event->instruction_count,
                            .begins_run = event->detail,
                            .thread =
                                thread->id + (thread->kind == TRACK_CORE ? FLOW_CORE_THREAD : 0),
                            .start = event->time,
                            .span = event->span,
                            .track = event->track};
}

static int compare_stretches(const void *a, const void *b)
{
    const struct stretch *left = a, *right = b;
    if (left->span != right->span)
        return COMPARE(left->span, right->span);
    return left->last != right->last ? COMPARE(left->last, right->last)
                                     : COMPARE(left->first, right->first);
}

void stretches_sort(struct stretch *stretches, size_t count)
{
    if (count)
        qsort(stretches, count, sizeof *stretches, compare_stretches);
}

struct gathering {
    struct timeline_sink sink;
    const struct store *store;
    struct window_stretches *window;
    uint64_t until;
};

static void gather(struct timeline_sink *sink, const struct timeline_event *events, size_t count)
{
    struct gathering *gathering = (struct gathering *)sink;
    const struct store *store = gathering->store;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind != TIMELINE_STRETCH ||
            span_first_time(&store->spans->list.spans.items[event->span]) > gathering->until)
            continue;
        vector_push(&gathering->window->sorted, stretch_of(store->timeline, event));
        gathering->window->has_span[event->span] = true;
    }
}

void window_stretches_read(struct window_stretches *window, const struct store *store,
                           const struct view_plan *plan)
{
    *window = (struct window_stretches){
        .has_span = xcalloc(store->spans->list.spans.count + 1, sizeof(bool))};
    vector_reserve(&window->sorted, 1);
    label_cutter_play(store->timeline, plan, store->timeline->logs.items[0],
                      (struct log_selection){LOG_FLOW, plan->from, .until = plan->until},
                      &(struct gathering){{gather}, store, window, plan->until}.sink);
    stretches_sort(window->sorted.items, window->sorted.count);
}

/* The first stretch of that span or a later one. */
static const struct stretch *first_from(const struct window_stretches *window, uint64_t span)
{
    size_t low = 0, high = window->sorted.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (window->sorted.items[middle].span < span)
            low = middle + 1;
        else
            high = middle;
    }
    return window->sorted.items + low;
}

struct stretch_finder window_stretches_in(const struct window_stretches *window, uint32_t span)
{
    return (struct stretch_finder){.next = first_from(window, span),
                                   .end = first_from(window, (uint64_t)span + 1)};
}

void window_stretches_free(struct window_stretches *window)
{
    vector_free(&window->sorted);
    free(window->has_span);
}
