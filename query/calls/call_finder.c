/* A search decodes every span in the view. Most need none: with no filter, the store's totals have
 * the spread, and say when the slowest call and the median one began. */
#include "query/calls/call_finder.h"

#include "base/cancel.h"
#include "base/memory.h"
#include "base/sorted.h"

bool call_is(const struct call *call, const struct timeline_event *event)
{
    /* A window makes the callers begin with the call, but their entries are unseen. */
    return event->time == call->time && event->duration == call->duration &&
           (call->has_unseen_entry || !(event->flags & TIMELINE_UNSEEN_ENTRY)) &&
           event->track == call->track && event->function == call->function;
}

static struct call call_of(const struct timeline_event *event, uint64_t order)
{
    return (struct call){event->function,
                         event->track,
                         event->time,
                         event->duration,
                         order,
                         event->flags & TIMELINE_UNSEEN_ENTRY,
                         .is_guessed = event->certainty == CERTAINTY_GUESSED};
}

struct search {
    struct timeline_sink sink;
    struct pattern *pattern;
    /* From 1, in order of time; or 0 for the call of known duration that is nearest to `target`. */
    uint64_t nth, target;
    struct call_spread spread;
    VECTOR(struct call) best;
};

static int compare_starts(const void *a, const void *b)
{
    const struct call *left = a, *right = b;
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->order, right->order);
}

static uint64_t distance(const struct search *search, const struct call *call)
{
    return GREATER(call->duration, search->target) - LESSER(call->duration, search->target);
}

static void consider(struct search *search, const struct timeline_event *event)
{
    struct call_spread *spread = &search->spread;
    struct call call = call_of(event, spread->count++);
    spread->sum += event->duration;
    if (event->certainty != CERTAINTY_GUESSED) {
        spread->min = LESSER(spread->min, event->duration);
        histogram_add(&spread->durations, event->duration);
    } else {
        spread->guessed++;
        if (!search->nth)
            return;
    }
    if (!search->nth && search->best.count) {
        struct call *best = search->best.items;
        if (distance(search, &call) < distance(search, best) ||
            (distance(search, &call) == distance(search, best) && call.time < best->time))
            *best = call;
        return;
    }
    /* Calls come only roughly in order of time, so the earliest are kept and sorted. */
    vector_push(&search->best, call);
    if (search->nth && search->best.count / 2 > search->nth) {
        vector_sort(&search->best, compare_starts);
        search->best.count = search->nth;
    }
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct search *search = (struct search *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++)
        if (event->kind == TIMELINE_ENTER && pattern_matches(search->pattern, event->function))
            consider(search, event);
}

struct found_call {
    bool is_found;
    struct call call;
    struct call_spread spread;
};

static bool play_view(const struct call_finder *finder, const struct view *view,
                      struct timeline_sink *sink, struct error *error)
{
    struct query query;
    bool is_open = query_open(&query, finder->store, view, error);
    if (is_open)
        query_play(&query, sink);
    query_close(&query);
    return is_open;
}

static bool search_view(struct call_finder *finder, const struct view *view, uint64_t nth,
                        uint64_t target, struct found_call *found, struct error *error)
{
    struct search search = {{take_events}, &finder->pattern, nth, target, .spread.min = UINT64_MAX};
    bool is_open = play_view(finder, view, &search.sink, error);
    size_t index = nth ? nth - 1 : 0;
    vector_sort(&search.best, compare_starts);
    *found = (struct found_call){index < search.best.count, .spread = search.spread};
    if (found->is_found)
        found->call = search.best.items[index];
    found->call.number = nth;
    vector_free(&search.best);
    return is_open;
}

/* Looks only at the calls that are open at `time`, for one in the same bucket as `target`. */
static bool look_at(struct call_finder *finder, uint64_t time, uint64_t target, struct call *call)
{
    struct view view = finder->view;
    view.from = time;
    view.until = GREATER(time, 1);
    view.is_uncut = true;
    struct found_call found;
    struct error never;
    search_view(finder, &view, 0, target, &found, &never);
    histogram_free(&found.spread.durations);
    *call = found.call;
    return found.is_found && histogram_bucket(call->duration) == histogram_bucket(target);
}

/* The totals of the functions that the view shows. Returns false if those are not of just the calls
 * that it shows. */
static bool gather_totals(struct call_finder *finder, struct call_spread *spread,
                          const struct function_totals **slowest, size_t *function_count)
{
    const struct store *store = finder->store;
    if (!store->spans || view_is_filtered(&finder->view))
        return false;
    unsigned runtime = finder->view.shows_runtime ? 0 : TRAIT_PLUMBING | TRAIT_MAY_BE_SCHEDULER;
    for (uint32_t id = 0; id < store->totals.functions.count; id++) {
        const struct function_totals *totals = &store->totals.functions.items[id];
        unsigned traits = store->traits.by_function.items[id] & runtime;
        if ((!totals->durations.length && !totals->guessed) || traits & TRAIT_PLUMBING ||
            !pattern_matches(&finder->pattern, id))
            continue;
        if (traits)
            return false;
        spread->count += histogram_count(&totals->durations) + totals->guessed;
        spread->sum += totals->sum;
        spread->guessed += totals->guessed;
        if (!totals->durations.length)
            continue;
        spread->min = LESSER(spread->min, totals->min);
        if (!*slowest || totals->durations.max > spread->durations.max ||
            (totals->durations.max == spread->durations.max &&
             totals->slowest_time < (*slowest)->slowest_time))
            *slowest = totals;
        histogram_merge(&spread->durations, &totals->durations);
        ++*function_count;
    }
    return true;
}

bool call_finder_run(struct call_finder *finder, const struct store *store, const struct view *view,
                     const char *function, uint64_t nth, struct error *error)
{
    *finder = (struct call_finder){
        store, *view, {store->timeline->functions, .text = function}, .spread.min = UINT64_MAX};
    finder->view.only = &finder->pattern;
    if (!pattern_resolve(&finder->pattern, error))
        return false;
    const struct function_totals *slowest = NULL;
    size_t function_count = 0;
    if (!nth && gather_totals(finder, &finder->spread, &slowest, &function_count)) {
        finder->has_call = slowest && look_at(finder, slowest->slowest_time, slowest->durations.max,
                                              &finder->call);
        finder->sole_totals = function_count == 1 ? slowest : NULL;
        if (finder->has_call || !slowest)
            return true;
    }
    histogram_free(&finder->spread.durations);
    struct found_call found;
    bool succeeded = search_view(finder, &finder->view, nth, UINT64_MAX, &found, error);
    finder->spread = found.spread;
    finder->has_call = found.is_found;
    finder->call = found.call;
    return succeeded;
}

bool call_finder_median(struct call_finder *finder, struct call *call, struct error *error)
{
    uint64_t median = histogram_percentile(&finder->spread.durations, 50);
    if (finder->sole_totals && look_at(finder, finder->sole_totals->median_time, median, call))
        return true;
    struct found_call found;
    bool succeeded = search_view(finder, &finder->view, 0, median, &found, error);
    histogram_free(&found.spread.durations);
    *call = found.call;
    return succeeded;
}

struct first_search {
    struct timeline_sink sink;
    uint64_t least, most;
    struct pattern *pattern;
    struct call call; /* with no track until it is found */
};

static void take_first(struct timeline_sink *sink, const struct timeline_event *events,
                       size_t count)
{
    struct first_search *search = (struct first_search *)sink;
    for (const struct timeline_event *event = events; event < events + count && !search->call.track;
         event++)
        if (event->kind == TIMELINE_ENTER && event->certainty != CERTAINTY_GUESSED &&
            event->duration >= search->least && event->duration <= search->most &&
            pattern_matches(search->pattern, event->function))
            search->call = call_of(event, 0);
}

static bool has_first(void *search)
{
    return ((struct first_search *)search)->call.track;
}

bool call_finder_between(struct call_finder *finder, uint64_t least, uint64_t most,
                         struct call *call, struct error *error)
{
    if (finder->has_call && finder->call.duration >= least && finder->call.duration <= most) {
        *call = finder->call;
        return true;
    }
    struct first_search search = {{take_first}, least, most, .pattern = &finder->pattern};
    struct view view = finder->view;
    view.min_duration = least;
    struct cancel_scope scope;
    cancel_begin(&scope, has_first, &search);
    bool is_played = play_view(finder, &view, &search.sink, error);
    cancel_end(&scope);
    *call = search.call;
    return is_played &&
           (call->track || error_set(error, "no call of %s took that long", finder->pattern.text));
}

bool call_finder_nth(struct call_finder *finder, uint64_t nth, struct call *call,
                     struct error *error)
{
    struct found_call found;
    bool succeeded = search_view(finder, &finder->view, nth, 0, &found, error);
    histogram_free(&found.spread.durations);
    *call = found.call;
    return succeeded;
}

struct listing {
    struct timeline_sink sink;
    struct pattern *pattern;
    struct call_list *list;
    size_t limit;
    uint64_t count;
};

static int compare_durations(const void *a, const void *b)
{
    const struct call *left = a, *right = b;
    return left->duration != right->duration ? COMPARE(right->duration, left->duration)
                                             : compare_starts(a, b);
}

static void keep_slowest(struct listing *listing)
{
    vector_sort(&listing->list->calls, compare_durations);
    listing->list->calls.count = LESSER(listing->list->calls.count, listing->limit);
}

static void list_calls(struct timeline_sink *sink, const struct timeline_event *events,
                       size_t count)
{
    struct listing *listing = (struct listing *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++)
        if (event->kind == TIMELINE_ENTER && event->certainty != CERTAINTY_GUESSED &&
            pattern_matches(listing->pattern, event->function))
            vector_push(&listing->list->calls, call_of(event, listing->count++));
    if (listing->list->calls.count / 2 > listing->limit)
        keep_slowest(listing);
}

bool call_finder_list(struct call_finder *finder, size_t limit, struct call_list *list,
                      struct error *error)
{
    struct listing listing = {{list_calls}, &finder->pattern, list, .limit = limit};
    bool succeeded = play_view(finder, &finder->view, &listing.sink, error);
    keep_slowest(&listing);
    return succeeded;
}

/* A call's number counts those that began earlier, and those of its instant that were played first.
 */
struct numbering {
    struct timeline_sink sink;
    struct pattern *pattern;
    VECTOR(struct numbered) sorted; /* by time */
};

struct numbered {
    uint64_t time;
    struct call *call;
    uint64_t earlier; /* calls before its time, but not before that of the one ahead of it */
    bool is_met;
};

static void number_calls(struct timeline_sink *sink, const struct timeline_event *events,
                         size_t count)
{
    struct numbering *numbering = (struct numbering *)sink;
    struct numbered *sorted = numbering->sorted.items;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind != TIMELINE_ENTER || !pattern_matches(numbering->pattern, event->function))
            continue;
        size_t later = COUNT_UP_TO(&numbering->sorted, time, event->time);
        if (later < numbering->sorted.count)
            sorted[later].earlier++;
        while (later-- && sorted[later].time == event->time) {
            sorted[later].call->number += !sorted[later].is_met;
            sorted[later].is_met |= call_is(sorted[later].call, event);
        }
    }
}

static int compare_numbered(const void *a, const void *b)
{
    return COMPARE(((const struct numbered *)a)->time, ((const struct numbered *)b)->time);
}

bool call_finder_number(struct call_finder *finder, struct call *const *calls, size_t count,
                        struct error *error)
{
    struct numbering numbering = {{number_calls}, .pattern = &finder->pattern};
    for (size_t i = 0; i < count; i++)
        if (!calls[i]->number)
            vector_push(&numbering.sorted, (struct numbered){calls[i]->time, .call = calls[i]});
    vector_sort(&numbering.sorted, compare_numbered);
    bool succeeded =
        !numbering.sorted.count || play_view(finder, &finder->view, &numbering.sink, error);
    uint64_t earlier = 0;
    VECTOR_EACH (numbered, &numbering.sorted)
        numbered->call->number += earlier += numbered->earlier;
    vector_free(&numbering.sorted);
    return succeeded;
}

void call_finder_free(struct call_finder *finder)
{
    histogram_free(&finder->spread.durations);
    pattern_free(&finder->pattern);
}
