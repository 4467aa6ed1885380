/* The crash view: the calls just before the last fault, or else before the end, and the stack. */
#ifndef EXPORT_PROFILE_LAST_CALLS_H
#define EXPORT_PROFILE_LAST_CALLS_H

#include "export/profile/tree_text.h"
#include "reconstruct/view.h"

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

/* Plays the view twice: to find the point, and to keep the `limit` calls before it. */
bool last_calls_find(struct last_calls *last, uint64_t limit, struct timeline *timeline,
                     const struct view *view, const struct view_plan *plan, struct error *error);
void last_calls_write(struct page *page, const struct last_calls *last,
                      const struct timeline *timeline);
/* Leaves it empty. */
void last_calls_free(struct last_calls *last);

#endif
