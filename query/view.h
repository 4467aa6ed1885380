/* The part of a timeline that a person asked for. */
#ifndef QUERY_VIEW_H
#define QUERY_VIEW_H

#include "reconstruct/store/timeline.h"

struct id_list {
    VECTOR(uint64_t) ids; /* empty selects all */
};

static inline bool id_list_selects(const struct id_list *list, uint64_t id)
{
    VECTOR_EACH (listed, &list->ids)
        if (*listed == id)
            return true;
    return !list->ids.count;
}

/* Each is KEY=VALUE. What is shown ran under all of them. */
struct label_list {
    VECTOR(const char *) texts;
};

/* The tracks that took part in one call (query/path/cast.h). */
struct cast {
    VECTOR(uint32_t) tracks;          /* the call's own first, and then as they came in */
    bool *has;                        /* by track */
    const struct critical_path *path; /* may be NULL */
};

/* A call from which depth counts. It and every frame that was open before it are at depth 0. */
struct view_origin {
    bool is_set;
    uint64_t time, duration;
};

enum view_calls {
    VIEW_ALL_CALLS,
    VIEW_FAULTS_ONLY,
    VIEW_NO_CALLS,
};

/* How a sink gets the calls that the store has folded. */
enum view_folding {
    FOLDED_AS_FRAMES,
    FOLDED_AS_BUNDLES,
    /* As FOLDED and SPAN_END events, for a sink that decodes on the workers. Calls at the edges of
     * the window still come as frames. A FOLDED has in `other` how deep its calls may nest. */
    FOLDED_AS_THEY_ARE,
};

/* Zeroed memory shows everything that a person would want to see. */
struct view {
    /* The window, inclusive, on the recording's clock; `until` 0 is the end. */
    uint64_t from, until;
    struct id_list pids, tids, cpus, goroutines;
    struct label_list labels;

    enum view_calls calls;
    enum view_folding folding;
    struct pattern *only;    /* unless NULL, the functions to show; faults are shown too */
    uint32_t only_track;     /* unless 0, no other track has calls */
    const struct cast *cast; /* unless NULL, no other track is shown */
    bool cuts_at_labels;     /* frames end and begin again where their goroutine's labels change */
    bool has_positions;      /* frames tell their source positions, and samples part at those */
    bool shows_runtime;      /* Go's wrappers and its scheduler's frames */
    bool is_uncut;           /* what crosses an edge of the window is given whole */
    bool joins_samples;      /* a sample lasts until its thread's next one, even across a wait */
    bool sums_samples; /* a thread's samples with the same functions are drawn as one, timeless */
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

static inline bool view_is_filtered(const struct view *view)
{
    return view->from || view->until || view_has_ids(view) || view->labels.texts.count;
}

/* Whether its process and its own id let the view show a track. */
bool view_selects_track(const struct view *view, const struct track *track);
/* Whether the view shows what runs on this thread and CPU. An unknown CPU is -1. */
bool view_selects_place(const struct view *view, const struct track *thread, int32_t cpu);
/* Both of those, for a frame, a FOLDED or a STRETCH. */
bool view_selects_flow(const struct view *view, const struct timeline *timeline,
                       const struct timeline_event *event);
/* The same for an event that has no track yet, or a record of the kernel's. */
bool view_selects_thread(const struct view *view, int32_t pid, uint64_t tid, int32_t cpu);

/* Whether a window shows any of a stretch of time. One that only ends there does not count. */
static inline bool view_overlaps(uint64_t from, uint64_t until, uint64_t start, uint64_t end)
{
    return start <= until && (end > from || start >= from);
}

/* How a view came out. */
struct view_plan {
    uint64_t from, until; /* clamped to the timeline */
    bool *selected;       /* by track: the view shows it */
    bool *wanted_labels;  /* by string: a set that the view asks for; NULL if it asks for none */
    bool cuts_at_labels;
    const struct cast *cast; /* the view's */
    uint64_t min_duration;   /* raised above the view's if the budget needed it */
    uint64_t min_state;      /* shorter states, ranges, gaps and notes are not even read */
    bool thinned;            /* it was */
    /* Only with a budget. */
    uint64_t slices;       /* frames */
    uint64_t other_slices; /* the most that other events and caveats can add to a drawing */
};

#endif
