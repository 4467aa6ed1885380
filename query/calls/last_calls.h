/* The crash view: the calls just before the last fault, or else before the end, and the stack. */
#ifndef QUERY_CALLS_LAST_CALLS_H
#define QUERY_CALLS_LAST_CALLS_H

#include "query/query.h"

/* A call, a gap or a note. */
struct recent {
    struct timeline_event event;
    uint64_t depth;
    uint64_t number; /* among the events on its track */
};

/* Zeroed memory is empty. */
struct last_calls {
    uint32_t track; /* 0 if there are no calls */
    uint64_t time;
    bool is_fault;
    struct timeline_event fault;
    VECTOR(struct recent) recent; /* oldest first */
    VECTOR(struct recent) stack;  /* outermost first */
};

/* Keeps the `limit` calls before the point. */
bool last_calls_find(struct last_calls *last, uint64_t limit, const struct store *store,
                     const struct view *view, struct error *error);
/* Leaves it empty. */
void last_calls_free(struct last_calls *last);

#endif
