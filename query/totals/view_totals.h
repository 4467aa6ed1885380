/* The totals of what a view shows. */
#ifndef QUERY_TOTALS_VIEW_TOTALS_H
#define QUERY_TOTALS_VIEW_TOTALS_H

#include "query/query.h"

/* They are the store's or the query's own if those will do, and otherwise `scratch`, which starts
 * empty and which the caller frees. Gaps and repairs are always those of the whole recording. */
const struct totals *view_totals(const struct query *asked, struct totals *scratch);

#endif
