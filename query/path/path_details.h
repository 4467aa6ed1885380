/* Says what the tracks of a critical path were doing: in which calls, and whether for the
 * collector. */
#ifndef QUERY_PATH_PATH_DETAILS_H
#define QUERY_PATH_PATH_DETAILS_H

#include "query/path/critical_path.h"

enum {
    /* A frame shorter than the call divided by this counts as part of its caller. */
    PATH_FRAMES_PER_CALL = 100
};

/* Takes segments that are latest first and have the store's stacks. `query` has the call's window.
 */
void path_details_add(struct critical_path *path, const struct query *query);

#endif
