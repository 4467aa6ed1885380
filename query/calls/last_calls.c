#include "query/calls/last_calls.h"

#include "base/memory.h"
#include "query/folded/folded_calls.h"
#include "query/pattern.h"

enum {
    /* How many calls it looks at first, and by what factor it looks further. */
    SEARCH_CALLS = 50000,
    SEARCH_GROWTH = 16,
};

struct track_end {
    uint64_t events;             /* so far */
    uint64_t live_events;        /* up to the last that the program itself made */
    uint64_t live_time;          /* of that one */
    uint64_t time, instructions; /* of its last entry or return */
    uint64_t depth, fault_depth;
    uint64_t handler_depth;  /* of the signal handler that it is in, or 0 */
    uint64_t handler_events; /* before that handler, until the program's next call or return */
    uint32_t guest;          /* the goroutine on this thread */
    uint64_t abort_depth;    /* of the call of abort that it is in, or 0 */
    bool is_aborting;        /* that call was open when the thread last ran */
    bool is_interrupted;     /* nothing has run since an interrupt began */
    bool was_not_preempted;  /* by the kernel's records; one that crashes may sleep, to dump core */
};

/* How much the end of a thread looks like a crash, least first. */
enum ending {
    ENDING_PLAIN,
    ENDING_INTERRUPT,
    ENDING_ABORT,
};

struct point_search {
    struct timeline_sink sink;
    struct last_calls *last;
    struct track_end *ends;
    uint64_t events; /* on the last's track, before the point */
    const struct track *tracks;
    struct pattern handlers, aborts;
};

/* A fault inside the handler of another is its effect, not its cause. */
static void note_fault(struct point_search *search, const struct timeline_event *event)
{
    struct track_end *end = &search->ends[event->track];
    struct last_calls *last = search->last;
    if (end->fault_depth || (last->is_fault && event->time < last->time))
        return;
    if (event->kind == TIMELINE_ENTER)
        end->fault_depth = end->depth + 1;
    last->is_fault = true;
    last->fault = *event;
    last->time = event->time;
    last->track = end->guest && !end->depth ? end->guest : event->track;
    end = &search->ends[last->track];
    bool follows_handler = end->handler_events && !end->handler_depth &&
                           search->tracks[last->track].kind == TRACK_GOROUTINE;
    search->events = follows_handler ? end->handler_events : end->events;
}

/* Go learns of a fault in its signal handler, whose calls would hide those that led there. */
static void note_handler(struct point_search *search, const struct timeline_event *event)
{
    struct track_end *end = &search->ends[event->track];
    if (end->handler_depth) {
        if (event->kind == TIMELINE_LEAVE && end->depth == end->handler_depth)
            end->handler_depth = 0;
    } else if (event->kind == TIMELINE_ENTER &&
               pattern_matches(&search->handlers, event->function)) {
        end->handler_depth = end->depth + 1;
        end->handler_events = end->events;
    } else {
        end->handler_events = 0;
    }
}

/* The frames that are open at the end all leave at once, with no instruction between them. So a
 * return is known to be real only when something happens after it. */
static void note_frame(struct track_end *end, const struct timeline_event *event)
{
    if (event->time != end->time || event->instructions != end->instructions) {
        end->live_events = end->events;
        end->live_time = end->time;
    }
    end->time = event->time;
    end->instructions = event->instructions;
    if (event->kind == TIMELINE_ENTER) {
        end->live_events = end->events + 1;
        end->live_time = event->time;
        end->depth++;
    } else if (end->depth && end->depth-- == end->fault_depth) {
        end->fault_depth = 0;
    }
}

/* Call it before note_frame. */
static void note_ending(struct point_search *search, const struct timeline_event *event)
{
    struct track_end *end = &search->ends[event->track];
    bool enters = event->kind == TIMELINE_ENTER;
    if (enters && !end->abort_depth && pattern_matches(&search->aborts, event->function))
        end->abort_depth = end->depth + 1;
    if (enters || event->instructions != end->instructions) {
        end->is_aborting = end->abort_depth;
        end->is_interrupted = enters && pattern_matches(&search->handlers, event->function);
    }
    if (!enters && end->depth == end->abort_depth)
        end->abort_depth = 0;
}

static void search_events(struct timeline_sink *sink, const struct timeline_event *events,
                          size_t count)
{
    struct point_search *search = (struct point_search *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        struct track_end *end = &search->ends[event->track];
        if (event->flags & TIMELINE_FAULT && event->kind != TIMELINE_LEAVE)
            note_fault(search, event);
        if (event->kind == TIMELINE_ENTER || event->kind == TIMELINE_LEAVE) {
            note_handler(search, event);
            note_ending(search, event);
            note_frame(end, event);
        } else if (event->kind == TIMELINE_GAP) {
            end->live_events = end->events + 1;
        } else if (event->kind == TIMELINE_THREAD_STATE && event->detail != THREAD_EXITED) {
            end->was_not_preempted = event->detail != THREAD_PREEMPTED;
        } else if (is_goroutine_state(event)) {
            search->ends[event->thread].guest =
                activity_has_thread(activity_after(event)) ? event->track : 0;
        }
        end->events++;
    }
}

/* A fatal signal stops the other threads a little later, so the one that ran last is seldom the one
 * that crashed. An interrupt that only preempted its thread is no sign of a crash. */
static enum ending ending_of(const struct track_end *end)
{
    if (end->is_aborting)
        return ENDING_ABORT;
    return end->is_interrupted && end->was_not_preempted ? ENDING_INTERRUPT : ENDING_PLAIN;
}

static bool is_better_end(const struct track_end *end, const struct track_end *best)
{
    if (ending_of(end) != ending_of(best))
        return ending_of(end) > ending_of(best);
    return ending_of(end) == ENDING_PLAIN ? end->live_time >= best->live_time
                                          : end->live_time < best->live_time;
}

static void choose_end(struct point_search *search, size_t track_count)
{
    struct last_calls *last = search->last;
    for (uint32_t track = 1; track < track_count; track++) {
        const struct track_end *end = &search->ends[track];
        if (end->live_events && (!last->track || is_better_end(end, &search->ends[last->track]))) {
            last->track = track;
            last->time = end->live_time;
            search->events = end->live_events;
        }
    }
}

struct collection {
    struct timeline_sink sink;
    struct last_calls *last;
    uint64_t limit, events, events_wanted;
};

static void keep_newest(struct last_calls *last, size_t count)
{
    if (last->recent.count <= count)
        return;
    memmove(last->recent.items, last->recent.items + last->recent.count - count,
            count * sizeof *last->recent.items);
    last->recent.count = count;
}

static void collect_events(struct timeline_sink *sink, const struct timeline_event *events,
                           size_t count)
{
    struct collection *collection = (struct collection *)sink;
    struct last_calls *last = collection->last;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->track != last->track || collection->events == collection->events_wanted)
            continue;
        struct recent recent = {*event, last->stack.count, collection->events++};
        if (event->kind == TIMELINE_ENTER)
            vector_push(&last->stack, recent);
        else if (event->kind == TIMELINE_LEAVE && last->stack.count)
            last->stack.count--;
        if (event->kind == TIMELINE_GAP || event->kind == TIMELINE_NOTE ||
            (event->kind == TIMELINE_ENTER && !(event->flags & TIMELINE_UNSEEN_ENTRY)))
            vector_push(&last->recent, recent);
        if (last->recent.count / 2 > collection->limit)
            keep_newest(last, collection->limit);
    }
}

/* Plays the view twice: to find the point, and to keep the calls before it. */
static bool find_in(struct last_calls *last, uint64_t limit, const struct store *store,
                    const struct view *view, struct error *error)
{
    const struct timeline *timeline = store->timeline;
    struct query query;
    last_calls_free(last);
    if (!query_open(&query, store, view, error)) {
        query_close(&query);
        return false;
    }
    if (query.folded)
        folded_calls_keep(query.folded);
    struct point_search search = {
        .sink = {search_events},
        .last = last,
        .ends = xcalloc(timeline->tracks.count, sizeof *search.ends),
        .tracks = timeline->tracks.items,
        .handlers = {.functions = timeline->functions, .text = "\\[interrupt]"},
        .aborts = {.functions = timeline->functions, .text = "abort"},
    };
    query_play(&query, &search.sink);
    if (!last->is_fault)
        choose_end(&search, timeline->tracks.count);
    free(search.ends);
    pattern_free(&search.handlers);
    pattern_free(&search.aborts);
    if (view->calls == VIEW_ALL_CALLS)
        query_play(&query,
                   &(struct collection){{collect_events}, last, limit, 0, search.events}.sink);
    keep_newest(last, limit);
    query_close(&query);
    return true;
}

/* In a long recording it first looks for a fault alone. Then it takes every call in a window before
 * that, or before the end, and widens the window until it has enough. */
bool last_calls_find(struct last_calls *last, uint64_t limit, const struct store *store,
                     const struct view *view, struct error *error)
{
    if (store->totals.calls <= 2 * (uint64_t)SEARCH_CALLS)
        return find_in(last, limit, store, view, error);
    struct view window = *view;
    window.calls = VIEW_FAULTS_ONLY;
    if (!find_in(last, limit, store, &window, error))
        return false;
    const struct timeline *timeline = store->timeline;
    uint64_t first = GREATER(view->from, timeline->start);
    uint64_t point = last->is_fault ? last->time
                     : view->until  ? LESSER(view->until, timeline->end)
                                    : timeline->end;
    uint64_t length = (timeline->end - timeline->start) / (store->totals.calls / SEARCH_CALLS) + 1;
    window.calls = VIEW_ALL_CALLS;
    window.until = GREATER(point, 1);
    bool succeeded;
    do {
        length = LESSER(length, point - first);
        window.from = point - length;
        succeeded = find_in(last, limit, store, &window, error);
        length = length > UINT64_MAX / SEARCH_GROWTH ? UINT64_MAX : length * SEARCH_GROWTH;
    } while (succeeded && last->recent.count < limit && window.from > first);
    return succeeded;
}

void last_calls_free(struct last_calls *last)
{
    vector_free(&last->recent);
    vector_free(&last->stack);
    *last = (struct last_calls){0};
}
