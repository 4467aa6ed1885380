#include "reconstruct/survey/folded_span.h"

#include "base/memory.h"

#include <string.h>

/* Gives a vector that shares another's items a copy of its own. */
#define DETACH(vector)                                                                             \
    ((vector)->capacity = (vector)->count,                                                         \
     (vector)->items = copy_of((vector)->items, (vector)->count * sizeof *(vector)->items))

static void *copy_of(const void *items, size_t size)
{
    return size ? memcpy(xmalloc(size), items, size) : NULL;
}

struct folded_span *folded_span_copy(const struct folded_span *span)
{
    struct folded_span *copy = xmalloc(sizeof *copy);
    *copy = *span;
    DETACH(&copy->events);
    DETACH(&copy->run_ends);
    DETACH(&copy->totals);
    DETACH(&copy->bundled);
    DETACH(&copy->entries);
    return copy;
}

size_t folded_span_size(const struct folded_span *span)
{
    return sizeof *span + span->events.count * sizeof *span->events.items +
           span->totals.count * sizeof *span->totals.items +
           span->bundled.count * sizeof *span->bundled.items +
           (span->run_ends.count + span->entries.count) * sizeof(uint32_t);
}

void folded_span_release(struct folded_span *span)
{
    vector_free(&span->events);
    vector_free(&span->run_ends);
    vector_free(&span->totals);
    vector_free(&span->bundled);
    vector_free(&span->entries);
}

void folded_span_free(struct folded_span *span)
{
    folded_span_release(span);
    free(span);
}
