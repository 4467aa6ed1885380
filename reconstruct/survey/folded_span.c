#include "reconstruct/survey/folded_span.h"

#include "base/memory.h"

#include <string.h>

/* Gives a vector that shares another's items a copy of its own. */
#define DETACH(vector)                                                                             \
    ((vector)->capacity = (vector)->count,                                                         \
     (vector)->items = copy_of((vector)->items, (vector)->count * sizeof *(vector)->items))

static void *copy_of(const void *items, size_t size)
{
    void *copy = xmalloc(size + 1);
    return size ? memcpy(copy, items, size) : copy;
}

struct folded_span *folded_span_copy(const struct folded_span *span)
{
    struct folded_span *copy = xmalloc(sizeof *copy);
    *copy = *span;
    DETACH(&copy->events);
    DETACH(&copy->run_ends);
    DETACH(&copy->totals);
    copy->flow.events = copy->events.items;
    copy->flow.run_ends = copy->run_ends.items;
    copy->flow.run_count = copy->run_ends.count;
    return copy;
}

const struct folded_total *folded_span_totals_from(const struct folded_span *span, size_t index)
{
    size_t low = 0, high = span->totals.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (span->totals.items[middle].before < index)
            low = middle + 1;
        else
            high = middle;
    }
    return span->totals.items + low;
}

void folded_span_release(struct folded_span *span)
{
    vector_free(&span->events);
    vector_free(&span->run_ends);
    vector_free(&span->totals);
}

void folded_span_free(struct folded_span *span)
{
    span_calls_free(span->found);
    folded_span_release(span);
    free(span);
}
