/* The functions whose time is that of having nothing to do. */
#ifndef QUERY_TOTALS_IDLE_FUNCTIONS_H
#define QUERY_TOTALS_IDLE_FUNCTIONS_H

#include "query/query.h"

/* For each function that `totals` has, how much of its total that is. The caller frees the result.
 */
uint64_t *idle_functions_find(const struct query *query, const struct totals *totals);

#endif
