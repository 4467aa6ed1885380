#include "query/query.h"

#include "base/memory.h"
#include "query/budget.h"
#include "query/folded/folded_calls.h"
#include "query/pattern.h"
#include "query/samples.h"

struct runner_search {
    struct timeline_sink sink;
    struct query *query;
};

static void select_runners(struct timeline_sink *sink, const struct timeline_event *events,
                           size_t count)
{
    struct query *query = ((struct runner_search *)sink)->query;
    const struct track *tracks = query->timeline->tracks.items;
    for (const struct timeline_event *event = events; event < events + count; event++)
        if (event->kind == TIMELINE_GO_START && !query->plan.selected[event->track])
            query->plan.selected[event->track] =
                view_selects_track(&query->view, &tracks[event->track]) &&
                view_selects_place(&query->view, &tracks[event->thread], -1);
}

/* With --tid, a goroutine is selected by running there. */
static void select_tracks(struct query *query)
{
    const struct view *view = &query->view;
    size_t count = query->timeline->tracks.count;
    query->plan.selected = xcalloc(count, sizeof *query->plan.selected);
    for (size_t i = 0; i < count; i++) {
        const struct track *track = &query->timeline->tracks.items[i];
        query->plan.selected[i] =
            view_selects_track(view, track) && !(track_is_scheduled(track) && view->tids.ids.count);
    }
    if (view->tids.ids.count)
        query_play_states(query, &(struct runner_search){{select_runners}, query}.sink);
}

static void select_functions(struct query *query)
{
    const struct view *view = &query->view;
    size_t count = query->store->traits.by_function.count;
    query->traits = xmalloc(count);
    /* A sample's stack is shown as other profilers show it, down to goexit. */
    bool hides_plumbing = !view->shows_runtime && !query->store->sample_interval;
    for (uint32_t id = 0; id < count; id++) {
        uint8_t traits = query->store->traits.by_function.items[id];
        bool is_hidden = (traits & TRAIT_PLUMBING && hides_plumbing) ||
                         (view->only && !pattern_matches(view->only, id));
        query->traits[id] = traits | (is_hidden ? TRAIT_UNWANTED : 0);
    }
}

bool query_open(struct query *query, const struct store *store, const struct view *view,
                struct error *error)
{
    const struct timeline *timeline = store->timeline;
    *query = (struct query){
        .store = store,
        .timeline = timeline,
        .view = *view,
        .plan = {.from = GREATER(view->from, timeline->start),
                 .until = view->until ? LESSER(view->until, timeline->end) : timeline->end,
                 .min_duration = view->min_duration},
        .calls = timeline->logs.items[0],
    };
    if (store->sample_interval) {
        query->calls = query->drawn = timeline_log_new_apart(timeline->workers);
        if (!samples_draw(store, view, query->drawn, &query->drawn_totals, error))
            return false;
    }
    select_tracks(query);
    select_functions(query);
    if (store->spans && view->calls == VIEW_ALL_CALLS)
        query->folded = folded_calls_new(query);
    if (view->max_slices)
        budget_fit_calls(query);
    return true;
}

void query_close(struct query *query)
{
    folded_calls_free(query->folded);
    timeline_log_free(query->drawn);
    totals_free(&query->drawn_totals);
    free(query->plan.selected);
    free(query->traits);
    *query = (struct query){0};
}

void query_play_states(const struct query *query, struct timeline_sink *sink)
{
    struct query states = *query;
    states.view.calls = VIEW_NO_CALLS;
    states.folded = NULL;
    query_play(&states, sink);
}
