/* Fits what a file will really hold to the budget of its viewer. */
#ifndef EXPORT_BUDGET_H
#define EXPORT_BUDGET_H

#include "export/exporter.h"

/* A drawing has more slices than a plan counts: a goroutine's run is also drawn on its thread, and
 * an arrow starts at a slice of its own. This thins the plan until they all fit the view's budget,
 * or only caveats, gaps and notes are left. */
bool budget_fit_slices(struct timeline *timeline, const struct view *view, struct view_plan *plan,
                       struct error *error);

#endif
