/* Both timelines in one, for a viewer. */
#ifndef QUERY_COMPARE_SIDE_BY_SIDE_H
#define QUERY_COMPARE_SIDE_BY_SIDE_H

#include "query/compare/comparison.h"

/* Adds the Go trace to the recording's timeline as another process, and a note at each difference
 * that the comparison kept. */
bool side_by_side(const struct comparison *comparison, struct error *error);

#endif
