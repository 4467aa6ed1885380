/* The part of a timeline that a person asked for, and playing it to sinks. */
#ifndef RECONSTRUCT_VIEW_H
#define RECONSTRUCT_VIEW_H

#include "reconstruct/store/timeline.h"

struct id_list {
    VECTOR(uint64_t) ids; /* empty selects all */
};

/* A call from which depth counts. It and every frame that was open before it are at depth 0. */
struct view_origin {
    bool is_set;
    uint64_t time, duration;
};

/* Zeroed memory shows everything. */
struct view {
    uint64_t from,
        until; /* the window, inclusive, on the recording's clock; `until` 0 is the end */
    struct id_list pids, tids, cpus, goroutines;
    uint64_t min_duration;
    uint64_t max_depth; /* 0 for no limit */
    struct view_origin depth_origin;
    uint64_t max_slices; /* 0 for no limit */
    /* Frames give up as many of those as other events may need, but no more than this. */
    uint64_t max_reserve;
};

static inline bool view_has_ids(const struct view *view)
{
    return view->pids.ids.count || view->tids.ids.count || view->cpus.ids.count ||
           view->goroutines.ids.count;
}

/* Whether its process and its own id let the view show a track. */
bool view_selects_track(const struct view *view, const struct track *track);
/* Whether the view shows what runs on this thread and CPU. An unknown CPU is -1. */
bool view_selects_place(const struct view *view, const struct track *thread, int32_t cpu);

/* Whether a window shows any of a stretch of time. One that only ends there does not count. */
static inline bool view_overlaps(uint64_t from, uint64_t until, uint64_t start, uint64_t end)
{
    return start <= until && (end > from || start >= from);
}

/* How a view came out. */
struct view_plan {
    uint64_t from, until;  /* clamped to the timeline */
    uint64_t min_duration; /* raised above the view's if the budget needed it */
    bool thinned;          /* it was */
    uint64_t slices;       /* frames */
    uint64_t other_slices; /* the most that other events and caveats can add to a drawing */
};

/* Sets each track's `selected`, and fits the view to its budget. */
bool view_plan(struct timeline *timeline, const struct view *view, struct view_plan *plan,
               struct error *error);

/* Sends the events in the view to every sink. Frames, states and ranges that cross an edge of the
 * window are cut there: they begin at its start, and frames and ranges end at its end. A goroutine
 * created before the window becomes preexisting. A goroutine that is not selected keeps its state
 * events, so that the history stays whole; sinks do not draw it. Gaps are never left out. */
bool view_play(struct timeline *timeline, const struct view *view, const struct view_plan *plan,
               struct timeline_sink *const *sinks, size_t sink_count, struct error *error);

#endif
