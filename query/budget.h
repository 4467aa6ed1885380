/* Fits a view to the number of slices that a viewer can show, by leaving out the shortest. */
#ifndef QUERY_BUDGET_H
#define QUERY_BUDGET_H

#include "query/query.h"

enum {
    /* A browser tab has about 2 GB, and a viewer needs up to 300 bytes for each slice. */
    DEFAULT_MAX_SLICES = 2000000
};

/* Raises the plan's least duration until its calls fit, and counts them. query_open calls it. */
void budget_fit_calls(struct query *query);

/* A viewer stalls on many thousands of rows, so a budget also limits how many goroutines get rows:
 * those that ran longest. Zeroed memory leaves none out. */
struct row_budget {
    uint64_t kept, left_out;
    bool *rowless; /* by track; the caller frees it */
};

struct row_budget budget_fit_rows(const struct query *query);

/* For a view's `max_reserve`. With it, a large plan usually fits by its counts alone. */
uint64_t budget_max_reserve(uint64_t max_slices);

/* Draws the query with no ink, and returns how many slices that made. It adds to `durations` the
 * duration that earned each a place, unless nothing could take its place away. */
typedef uint64_t slice_counter(const struct query *query, const struct row_budget *rows,
                               struct histogram *durations);

/* A drawing has more slices than a plan counts: a goroutine's run is also drawn on its thread, and
 * an arrow starts at a slice of its own. This thins the plan until they all fit the view's budget,
 * or only caveats, gaps and notes are left. */
void budget_fit_slices(struct query *query, const struct row_budget *rows, slice_counter *count);

#endif
