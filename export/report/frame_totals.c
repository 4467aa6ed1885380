#include "export/report/frame_totals.h"

#include "base/memory.h"
#include "export/names.h"

struct open_frames {
    VECTOR(uint32_t) functions;
    uint64_t time; /* up to which self time is counted */
    bool is_off_thread;
};

struct recount {
    struct timeline_sink sink;
    struct totals *totals;
    struct open_frames *tracks;
    struct map depths; /* by track and function: how many of its calls are open */
};

static void count_duration(struct totals *totals, const struct timeline_event *enter)
{
    totals_add_duration(totals, enter->name, enter->duration,
                        enter->certainty == CERTAINTY_GUESSED);
}

static void enter(struct recount *recount, const struct timeline_event *event)
{
    struct function_totals *totals = totals_of_function(recount->totals, event->name);
    uint64_t depth = map_get(&recount->depths, event->track, event->name);
    map_set(&recount->depths, event->track, event->name, depth + 1);
    vector_push(&recount->tracks[event->track].functions, event->name);
    totals->calls += !(event->flags & TIMELINE_UNSEEN_ENTRY);
    totals->total += depth ? 0 : event->duration;
    count_duration(recount->totals, event);
}

static void count_event(struct recount *recount, const struct timeline_event *event)
{
    struct open_frames *open = &recount->tracks[event->track];
    uint32_t innermost = open->functions.count ? *vector_last(&open->functions) : 0;
    if (open->functions.count && !open->is_off_thread && event->time > open->time)
        totals_of_function(recount->totals, innermost)->self += event->time - open->time;
    open->time = GREATER(open->time, event->time);

    if (event->kind == TIMELINE_ENTER) {
        enter(recount, event);
    } else if (event->kind == TIMELINE_LEAVE && open->functions.count) {
        open->functions.count--;
        map_set(&recount->depths, event->track, innermost,
                map_get(&recount->depths, event->track, innermost) - 1);
    } else if (event->kind == TIMELINE_GAP) {
        open->time = GREATER(open->time, event->time + event->duration);
    } else if (is_goroutine_state(event)) {
        open->is_off_thread = !activity_has_thread(activity_after(event));
    }
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        count_event((struct recount *)sink, &events[i]);
}

bool frame_totals_recount(struct totals *totals, struct timeline *timeline, const struct view *view,
                          const struct view_plan *plan, struct error *error)
{
    VECTOR_EACH (function, &totals->functions) {
        histogram_free(&function->durations);
        *function = (struct function_totals){.gaps = function->gaps};
    }
    struct recount recount = {.sink = {take_events},
                              .totals = totals,
                              .tracks = xcalloc(timeline->tracks.count, sizeof *recount.tracks)};
    bool played =
        view_play(timeline, view, plan, (struct timeline_sink *[]){&recount.sink}, 1, error);
    for (size_t i = 0; i < timeline->tracks.count; i++)
        vector_free(&recount.tracks[i].functions);
    free(recount.tracks);
    map_free(&recount.depths);
    timeline_add_caveat(timeline,
                        "the counts of instructions, calls and gaps are those of every "
                        "goroutine in this time; the functions are only the chosen ones'");
    return played;
}

static void take_durations(struct timeline_sink *sink, const struct timeline_event *events,
                           size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (events[i].kind == TIMELINE_ENTER)
            count_duration(((struct recount *)sink)->totals, &events[i]);
}

bool frame_totals_add_durations(struct totals *totals, struct timeline *timeline,
                                const struct view *view, const struct view_plan *plan,
                                struct error *error)
{
    struct recount recount = {.sink = {take_durations}, .totals = totals};
    return view_play(timeline, view, plan, (struct timeline_sink *[]){&recount.sink}, 1, error);
}
