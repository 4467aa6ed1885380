/* Places decoded flow on the timeline. A STRETCH of the store says whose stack some flow ran on,
 * and when. That can be later than the trace says: a runtime's model holds a thread back until the
 * cause of its event has come. */
#ifndef QUERY_STRETCHES_H
#define QUERY_STRETCHES_H

#include "query/query.h"

struct stretch {
    uint64_t first, last; /* its span's counts of instructions, as it begins and ends */
    bool begins_run;
    uint64_t thread; /* as flow_thread_key gives it */
    uint64_t start;  /* none of its events is earlier */
    uint32_t span, track;
};

struct stretch stretch_of(const struct timeline *timeline, const struct timeline_event *event);
/* By span, and then as they ran. */
void stretches_sort(struct stretch *stretches, size_t count);

/* Follows the events of one span. Start with some of its stretches, sorted. */
struct stretch_finder {
    const struct stretch *next, *end;
    uint64_t thread, run_start; /* of the present run */
};

/* Give it every event in turn. Returns NULL for one that is in none of the stretches. What happens
 * at the count where two stretches of a run meet belongs to the first. */
static inline const struct stretch *stretch_find(struct stretch_finder *finder,
                                                 const struct flow_event *event)
{
    uint64_t count = event->instructions;
    while (finder->next < finder->end && finder->next->last < count)
        finder->next++;
    const struct stretch *found = NULL;
    for (const struct stretch *stretch = finder->next;
         !found && stretch < finder->end && stretch->first <= count; stretch++)
        if (stretch->thread == finder->thread &&
            (stretch->begins_run ? stretch->first == finder->run_start
                                 : stretch->first >= finder->run_start && stretch->first < count))
            found = stretch;
    if (event->kind == FLOW_THREAD) { /* which is the end of the last run */
        finder->thread = flow_thread_key(&event->thread);
        finder->run_start = count;
    }
    return found;
}

/* All the stretches that touch a window. */
struct window_stretches {
    VECTOR(struct stretch) sorted;
    bool *has_span; /* by span */
};

void window_stretches_read(struct window_stretches *window, const struct store *store,
                           const struct view_plan *plan);
struct stretch_finder window_stretches_in(const struct window_stretches *window, uint32_t span);
void window_stretches_free(struct window_stretches *window);

#endif
