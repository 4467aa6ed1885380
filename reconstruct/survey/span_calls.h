/* The calls that folding takes out of a span, for a query that shows them. */
#ifndef RECONSTRUCT_SURVEY_SPAN_CALLS_H
#define RECONSTRUCT_SURVEY_SPAN_CALLS_H

#include "reconstruct/store/bundle.h"

/* The calls between two of the events that folding leaves. */
struct span_bundle {
    uint64_t time;       /* of the first of those events, as the span's decoder counts */
    uint32_t flow_index; /* of the second */
    uint32_t first, count;
};

struct span_calls {
    VECTOR(struct span_bundle) bundles; /* none is empty */
    VECTOR(struct bundled_call) calls;
    VECTOR(struct call_detail) details; /* by call, or none */
};

/* The bundle before that event, or NULL. */
const struct span_bundle *span_calls_find(const struct span_calls *calls, uint32_t flow_index);
/* Drops the shorter calls, and gives their memory back. */
void span_calls_thin(struct span_calls *calls, uint64_t min_duration);
/* In bytes. */
size_t span_calls_size(const struct span_calls *calls);
/* Takes NULL. */
void span_calls_free(struct span_calls *calls);

#endif
