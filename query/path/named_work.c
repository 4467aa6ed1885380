#include "query/path/named_work.h"

#include "base/memory.h"
#include "base/text.h"

struct search {
    struct timeline_sink sink;
    const struct query *query;
    const char *name;
    uint64_t task; /* the name as a number, or 0 */
    VECTOR(struct call) found;
};

static bool is_named(const struct search *search, uint32_t string)
{
    return strcmp(string_table_text(&search->query->timeline->strings, string), search->name) == 0;
}

static void add(struct search *search, uint32_t track, uint64_t from, uint64_t until)
{
    const struct view_plan *plan = &search->query->plan;
    if (!track || !plan->selected[track] || !view_overlaps(plan->from, plan->until, from, until))
        return;
    from = GREATER(from, plan->from);
    vector_push(&search->found, (struct call){.track = track,
                                              .time = from,
                                              .duration = LESSER(until, plan->until) - from,
                                              .order = search->found.count});
}

/* A task is walked from the goroutine that ends it. */
static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct search *search = (struct search *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind != TIMELINE_RANGE_END)
            continue;
        uint64_t from = event->time - event->duration;
        if (event->detail == RANGE_REGION && is_named(search, event->name))
            add(search, event->track, from, event->time);
        else if (event->detail == RANGE_TASK &&
                 (is_named(search, event->name) || event->value == search->task))
            add(search, event->other, from, event->time);
    }
}

static int compare_starts(const void *left, const void *right)
{
    const struct call *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->order, b->order);
}

uint64_t named_work_find(const struct query *query, const char *name, uint64_t nth,
                         struct call *call)
{
    const struct timeline *timeline = query->timeline;
    struct search search = {.sink = {take_events}, .query = query, .name = name};
    if (!text_parse_number(name, &search.task))
        search.task = 0;
    struct log_selection window = {LOG_STATES, query->plan.from, .until = query->plan.until};
    VECTOR_EACH (log, &timeline->logs)
        log_play(*log, window, &search.sink);
    for (uint32_t id = 1, count = search.found.count ? 0 : (uint32_t)timeline->tracks.count;
         id < count; id++) {
        const struct track *track = &timeline->tracks.items[id];
        if (track->kind == TRACK_GOROUTINE && is_named(&search, track->name))
            add(&search, id, track->created ? track->created - 1 : timeline->start,
                track->exited ? track->exited - 1 : timeline->end);
    }
    vector_sort(&search.found, compare_starts);
    uint64_t count = search.found.count;
    for (size_t i = 0; i < count; i++)
        if (nth ? i + 1 == nth : !i || search.found.items[i].duration > call->duration)
            *call = search.found.items[i];
    vector_free(&search.found);
    return count;
}
