/* A question to a store. This folder is the only place that filters or budgets. It decodes just the
 * spans that a view needs, and never runs a model of a runtime. */
#ifndef QUERY_QUERY_H
#define QUERY_QUERY_H

#include "query/view.h"
#include "reconstruct/store/store.h"

struct query {
    const struct store *store;
    const struct timeline *timeline;
    struct view view; /* its lists and its pattern are still the caller's */
    struct view_plan plan;

    uint8_t *traits; /* the store's, with TRAIT_UNWANTED where the view hides a function */
    const struct timeline_log *calls; /* the store's first log, or else `drawn` */
    struct folded_calls *folded;      /* NULL unless it shows a branch trace's calls */
    struct timeline_log *drawn;       /* samples, as frames */
    struct totals drawn_totals;
};

/* Plans the view, and fits its calls to its budget. The query must not move, and needs closing even
 * if this fails. */
bool query_open(struct query *query, const struct store *store, const struct view *view,
                struct error *error);
/* Takes a zeroed query too, and leaves it so. */
void query_close(struct query *query);

/* A view of part of an open query, which is quicker to make than a query of its own. It keeps the
 * whole's choice of tracks and functions, and has no budget. `store` is the whole's, or a copy of
 * it with other spans. */
void query_open_part(struct query *part, const struct query *whole, const struct store *store,
                     const struct view *view);
void query_close_part(struct query *part);

/* Whether any goroutine of the store ever had all these labels. */
bool query_finds_labels(const struct store *store, const struct label_list *labels);

/* Sends the events in the view to every sink. Frames, states and ranges that cross an edge of the
 * window are cut there: they begin at its start, and frames and ranges end at its end. A goroutine
 * that is not selected keeps its state events, so that the history stays whole; sinks do not draw
 * it. Gaps are never left out. */
void query_play_to_all(const struct query *query, struct timeline_sink *const *sinks, size_t count);

static inline void query_play(const struct query *query, struct timeline_sink *sink)
{
    query_play_to_all(query, &sink, 1);
}

/* The same, with no calls. It decodes nothing. */
void query_play_states_to_all(const struct query *query, struct timeline_sink *const *sinks,
                              size_t count);

static inline void query_play_states(const struct query *query, struct timeline_sink *sink)
{
    query_play_states_to_all(query, &sink, 1);
}

#endif
