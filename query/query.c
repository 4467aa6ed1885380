#include "query/query.h"

#include "base/memory.h"
#include "query/budget.h"
#include "query/folded/folded_calls.h"
#include "query/pattern.h"
#include "query/samples.h"
#include "reconstruct/store/label_set.h"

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
    for (size_t i = 0; view->cast && i < count; i++)
        query->plan.selected[i] &= view->cast->has[i];
}

static bool has_labels(const char *set, const struct label_list *wanted)
{
    size_t found = 0;
    for (struct pprof_label label = {0}; label_set_next(&set, &label);) {
        buffer_printf(&label.key, "=%s", buffer_string(&label.value));
        VECTOR_EACH (text, &wanted->texts)
            found += strcmp(*text, buffer_string(&label.key)) == 0;
    }
    return found >= wanted->texts.count;
}

struct label_search {
    struct timeline_sink sink;
    const struct query *query;
    bool *is_known, *is_wanted; /* by string */
    bool *has_any;              /* by track */
};

static void find_labels(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct label_search *search = (struct label_search *)sink;
    const struct query *query = search->query;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (!is_label_change(event))
            continue;
        if (!search->is_known[event->name])
            search->is_wanted[event->name] = has_labels(
                string_table_text(&query->timeline->strings, event->name), &query->view.labels);
        search->is_known[event->name] = true;
        search->has_any[event->track] |= search->is_wanted[event->name];
    }
}

static void select_labels(struct query *query)
{
    const struct timeline *timeline = query->timeline;
    size_t strings = timeline->strings.texts.count + 1;
    struct label_search search = {{find_labels},
                                  query,
                                  xcalloc(strings, sizeof(bool)),
                                  xcalloc(strings, sizeof(bool)),
                                  xcalloc(timeline->tracks.count, sizeof(bool))};
    query_play_states(query, &search.sink);
    for (size_t i = 0; i < timeline->tracks.count; i++)
        if (timeline->tracks.items[i].kind != TRACK_RUNTIME)
            query->plan.selected[i] &= search.has_any[i];
    query->plan.wanted_labels = search.is_wanted;
    query->plan.cuts_at_labels = true;
    free(search.is_known);
    free(search.has_any);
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
                 .cast = view->cast,
                 .min_duration = view->min_duration},
        .calls = timeline->logs.items[0],
    };
    if (store->sample_interval) {
        query->calls = query->drawn = timeline_log_new_apart(timeline->workers);
        if (!samples_draw(store, view, query->drawn, &query->drawn_totals, error))
            return false;
    }
    select_tracks(query);
    if (view->labels.texts.count)
        select_labels(query);
    query->plan.cuts_at_labels |= view->cuts_at_labels && timeline->has_labels;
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
    free(query->plan.wanted_labels);
    free(query->traits);
    *query = (struct query){0};
}

void query_open_part(struct query *part, const struct query *whole, const struct store *store,
                     const struct view *view)
{
    *part = *whole;
    part->store = store;
    part->view = *view;
    part->view.shows_runtime = whole->view.shows_runtime;
    part->plan.from = GREATER(view->from, whole->plan.from);
    part->plan.until = view->until ? LESSER(view->until, whole->plan.until) : whole->plan.until;
    part->plan.min_duration = view->min_duration;
    part->folded = store->spans && view->calls == VIEW_ALL_CALLS ? folded_calls_new(part) : NULL;
}

void query_close_part(struct query *part)
{
    folded_calls_free(part->folded);
}

void query_play_states_to_all(const struct query *query, struct timeline_sink *const *sinks,
                              size_t count)
{
    struct query states = *query;
    states.view.calls = VIEW_NO_CALLS;
    states.folded = NULL;
    query_play_to_all(&states, sinks, count);
}

bool query_finds_labels(const struct store *store, const struct label_list *labels)
{
    struct query query;
    struct error never; /* only drawing samples can fail, and they have no labels */
    if (!store->timeline->has_labels)
        return false;
    query_open(&query, store, &(struct view){.labels = *labels, .calls = VIEW_NO_CALLS}, &never);
    bool is_found = query.plan.wanted_labels && memchr(query.plan.wanted_labels, true,
                                                       store->timeline->strings.texts.count + 1);
    query_close(&query);
    return is_found;
}
