/* Finds what --task and --region name in a Go trace. */
#ifndef QUERY_REQUEST_H
#define QUERY_REQUEST_H

#include "query/view.h"
#include "reconstruct/store/store.h"

/* Narrows `view` to the time of one request, and unless it names goroutines, to those that worked
 * on it. `task` is a name or an id, and takes in its subtasks; with it, `region` is one of theirs.
 * Either or both may be NULL. Of several in the view, it takes the slowest, and warns. */
bool request_select(const struct recording *go_trace, const struct go_overlap *overlap,
                    const char *task, const char *region, struct view *view,
                    struct warnings *warnings, struct error *error);

#endif
