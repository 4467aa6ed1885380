/* Counts the instructions, calls, returns and exceptions in some stretches of flow, within a
 * query's window. The workers decode their spans. */
#ifndef QUERY_TOTALS_FLOW_COUNTS_H
#define QUERY_TOTALS_FLOW_COUNTS_H

#include "query/query.h"

struct flow_counts *flow_counts_new(const struct query *query);
/* Takes a STRETCH. */
void flow_counts_add(struct flow_counts *counts, const struct timeline_event *event);
void flow_counts_end_span(struct flow_counts *counts, uint32_t span);
/* Adds them to `totals`, and frees `counts`. */
void flow_counts_finish(struct flow_counts *counts, struct totals *totals);

#endif
