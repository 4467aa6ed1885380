/* Draws the samples in a view as frames. */
#ifndef QUERY_SAMPLES_H
#define QUERY_SAMPLES_H

#include "query/view.h"
#include "reconstruct/store/store.h"

/* Fills and seals `log`, and adds the samples' weights to `totals`. */
bool samples_draw(const struct store *store, const struct view *view, struct timeline_log *log,
                  struct totals *totals, struct error *error);

#endif
