/* What changed between two recordings, by function and by stack. Both are matched by name, so the
 * recordings can be of different builds. Zeroed memory is empty. */
#ifndef QUERY_DIFF_DIFF_H
#define QUERY_DIFF_DIFF_H

#include "query/calls/call_tree.h"

enum diff_side {
    DIFF_OLD,
    DIFF_NEW,
    DIFF_SIDES,
};

enum diff_measure {
    DIFF_SELF,
    DIFF_TOTAL,
    DIFF_CALLS,
    DIFF_INSTRUCTIONS, /* in the function itself */
    DIFF_MEASURES,
};

struct diff_row {
    uint64_t values[DIFF_SIDES][DIFF_MEASURES];
    uint32_t name;   /* in `names` */
    uint32_t caller; /* of a stack: its row in `stacks`, or 0 */
};

struct diff_rows {
    VECTOR(struct diff_row) list; /* row 0 is not used */
};

struct diff {
    struct string_table names;
    struct diff_rows functions, stacks;
    struct diff_row all; /* `total` is the length of the window */
    struct map stack_rows;
};

/* `tree` answers `query`, with its tracks merged. */
void diff_add(struct diff *diff, enum diff_side side, const struct query *query,
              const struct call_tree *tree);
void diff_free(struct diff *diff);

static inline int64_t diff_change(const struct diff_row *row, enum diff_measure measure)
{
    return (int64_t)(row->values[DIFF_NEW][measure] - row->values[DIFF_OLD][measure]);
}

struct diff_ranking {
    VECTOR(const struct diff_row *) rows;
};

/* The rows, by how much that measure changed either way. The caller frees the list. */
struct diff_ranking diff_rank(const struct diff *diff, const struct diff_rows *rows,
                              enum diff_measure measure);

#endif
