/* Finds what --task and --region name in a Go trace. */
#ifndef RECONSTRUCT_JOIN_REQUEST_H
#define RECONSTRUCT_JOIN_REQUEST_H

#include "reconstruct/join/join.h"
#include "reconstruct/view.h"

/* Narrows `view` to the time of one request, and unless it names goroutines, to those that worked
 * on it. `task` is a name or an id, and takes in its subtasks; with it, `region` is one of theirs.
 * Either or both may be NULL. Of several in the view, it takes the slowest, and warns. Of the join
 * it needs only the Go trace, the clock and the window. */
bool request_select(const struct join *join, const char *task, const char *region,
                    struct view *view, struct warnings *warnings, struct error *error);

#endif
