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

/* The share of a budget to plan frames for. What is left usually holds the other slices. */
uint64_t budget_for_frames(uint64_t max_slices);
/* Whether the plan fits by its counts alone. `shows_runtime` is as in struct reconstruct_options.
 */
bool budget_surely_holds(const struct timeline *timeline, const struct view *view,
                         const struct view_plan *plan, bool shows_runtime);

/* A drawing has more slices than a plan counts: a goroutine's run is also drawn on its thread, and
 * an arrow starts at a slice of its own. This thins the plan until they all fit the view's budget,
 * or only caveats, gaps and notes are left. */
bool budget_fit_slices(struct timeline *timeline, const struct view *view, struct view_plan *plan,
                       const struct row_budget *rows, struct error *error);

#endif
