/* Applies a view to the calls of one FOLDED event, all at once. */
#ifndef QUERY_FOLDED_BUNDLE_FILTER_H
#define QUERY_FOLDED_BUNDLE_FILTER_H

#include "query/folded/folded_calls.h"

/* Copies the calls that the query shows to `kept`, cut to its window and counted from the event's
 * time, and returns their count. They nest less than `max_depth` deep. Unless it is NULL, `origins`
 * gets the index that each had in `found`. */
size_t bundle_filter(const struct query *query, const struct timeline_event *event,
                     const struct found_calls *found, uint64_t max_depth, struct bundled_call *kept,
                     uint32_t *origins, struct bundle_scratch *scratch);

#endif
