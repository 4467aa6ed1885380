/* Finds the calls that a store has folded, by decoding their spans again on the workers. */
#ifndef QUERY_FOLDED_FOLDED_CALLS_H
#define QUERY_FOLDED_FOLDED_CALLS_H

#include "query/query.h"
#include "reconstruct/survey/span_calls.h"

/* For the functions and the least duration of the query's view. */
struct folded_calls *folded_calls_new(const struct query *query);
/* Takes NULL. */
void folded_calls_free(struct folded_calls *folded);

/* From now on, shorter calls may be left out. */
void folded_calls_raise_min_duration(struct folded_calls *folded, uint64_t min_duration);
/* Keeps what it decodes, up to a limit, for a view that will be played again. */
void folded_calls_keep(struct folded_calls *folded);

/* A pass goes through the log once. With `decodes_ahead`, the workers decode the view's spans in
 * the order in which the log needs them. */
void folded_calls_begin_pass(struct folded_calls *folded, bool decodes_ahead);
/* Call it for each SPAN_END. */
void folded_calls_end_span(struct folded_calls *folded, uint32_t span);
void folded_calls_end_pass(struct folded_calls *folded);

/* The calls that one FOLDED event stands for. */
struct found_calls {
    const struct bundled_call *calls;
    const struct call_detail *details; /* NULL with FOLDED_AS_BUNDLES */
    size_t count;
    uint64_t time; /* from which they count; it can be before the event's own */
};

/* The result is valid until the next call on `folded`. */
struct found_calls folded_calls_find(struct folded_calls *folded,
                                     const struct timeline_event *event);

/* For a job that a worker runs. The caller frees the result. */
struct span_calls *folded_calls_decode(struct folded_calls *folded, unsigned worker, uint32_t span);
struct found_calls folded_calls_in(const struct store *store, const struct span_calls *calls,
                                   const struct timeline_event *event);

#endif
