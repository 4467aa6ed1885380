/* Finds the goroutines or threads that took part in one call. */
#ifndef QUERY_PATH_CAST_H
#define QUERY_PATH_CAST_H

#include "query/calls/call_tree.h"
#include "query/path/critical_path.h"

/* Those on its critical path, which must outlive the cast. */
void cast_of_path(struct cast *cast, const struct critical_path *path);
/* Those in a tree that follows it. */
void cast_of_tree(struct cast *cast, const struct call_tree *tree);
/* Takes a zeroed cast too. */
void cast_free(struct cast *cast);

#endif
