/* Function totals from a timeline's frames. The builder's own come before a Go trace has said which
 * goroutine ran each slice, so they cannot be narrowed to some goroutines. */
#ifndef EXPORT_REPORT_FRAME_TOTALS_H
#define EXPORT_REPORT_FRAME_TOTALS_H

#include "reconstruct/store/totals.h"
#include "reconstruct/view.h"

/* Replaces the totals of each function with those in the view, and adds a caveat that the other
 * totals are not narrowed. The timeline must hold every frame. */
bool frame_totals_recount(struct totals *totals, struct timeline *timeline, const struct view *view,
                          const struct view_plan *plan, struct error *error);
/* Adds the durations that a run with `defers_durations` left out. */
bool frame_totals_add_durations(struct totals *totals, struct timeline *timeline,
                                const struct view *view, const struct view_plan *plan,
                                struct error *error);

#endif
