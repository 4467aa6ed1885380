/* What stands for a call in Go's own trace, which has none: a region, a task, or the life of a
 * goroutine. */
#ifndef QUERY_PATH_NAMED_WORK_H
#define QUERY_PATH_NAMED_WORK_H

#include "query/calls/call_finder.h"

/* Finds the slowest in the query's view that has this name, start function or task id; or, unless
 * `nth` is 0, that one in order of time. Returns how many there are. The call has no function. */
uint64_t named_work_find(const struct query *query, const char *name, uint64_t nth,
                         struct call *call);

#endif
