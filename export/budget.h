/* Fits what a file will really hold to the budget of its viewer. */
#ifndef EXPORT_BUDGET_H
#define EXPORT_BUDGET_H

#include "export/exporter.h"

/* A viewer stalls on many thousands of rows, so a budget also limits how many goroutines get rows:
 * those that ran longest. Zeroed memory leaves none out. */
struct row_budget {
    uint64_t kept, left_out;
    bool *rowless; /* by track; the caller frees it */
};

bool budget_fit_rows(struct timeline *timeline, const struct view *view,
                     const struct view_plan *plan, struct row_budget *rows, struct error *error);

/* For a view's `max_reserve`. With it, a large plan usually fits by its counts alone. */
uint64_t budget_max_reserve(uint64_t max_slices);

/* `shows_runtime` is as in struct reconstruct_options.
 *
 * A drawing has more slices than a plan counts: a goroutine's run is also drawn on its thread, and
 * an arrow starts at a slice of its own. This thins the plan until they all fit the view's budget,
 * or only caveats, gaps and notes are left. */
bool budget_fit_slices(struct timeline *timeline, const struct view *view, struct view_plan *plan,
                       const struct row_budget *rows, bool shows_runtime, struct error *error);

#endif
