#include "tests/support/slices.h"

#include "base/memory.h"
#include "tests/support/stores.h"

#include <inttypes.h>

static void require(struct slices *slices, bool holds, const char *problem)
{
    if (!holds && !slices->problem)
        slices->problem = problem;
}

static void end_slice(struct slices *slices, struct slice_track *track,
                      const struct timeline_event *leave)
{
    require(slices, track->open.count, "a LEAVE has no ENTER");
    if (!track->open.count)
        return;
    struct open_slice slice = track->open.items[--track->open.count];
    uint64_t duration = leave->time - slice.enter.time;
    require(slices, slice.enter.function == leave->function, "frames do not nest");
    require(slices, slice.enter.duration == duration, "an ENTER has the wrong duration");
    require(slices, slice.enter.instructions <= leave->instructions,
            "a frame's instructions count down");

    bool is_recursive = false;
    VECTOR_EACH (outer, &track->open)
        is_recursive |= outer->enter.function == leave->function;
    struct function_totals *totals = totals_of_function(&slices->totals, leave->function);
    totals->calls += !(slice.enter.flags & TIMELINE_UNSEEN_ENTRY);
    totals->total += is_recursive ? 0 : duration;
    totals->self += duration - slice.in_children;
    histogram_add(&totals->durations, duration);
    if (track->open.count)
        vector_last(&track->open)->in_children += duration;
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct slices *slices = (struct slices *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind > TIMELINE_GAP)
            continue;
        vector_cover(&slices->tracks, event->track);
        struct slice_track *track = &slices->tracks.items[event->track];
        require(slices, event->time >= track->now, "time steps back");
        track->now = event->time + (event->kind == TIMELINE_GAP ? event->duration : 0);
        if (event->kind == TIMELINE_ENTER)
            vector_push(&track->open, (struct open_slice){*event, 0});
        else if (event->kind == TIMELINE_LEAVE)
            end_slice(slices, track, event);
        else if (track->open.count)
            vector_last(&track->open)->in_children += event->duration;
        if (slices->observe)
            slices->observe(slices, track, event);
    }
}

void slices_read(struct slices *slices, const struct store *store)
{
    slices->sink.events = take_events;
    slices->timeline = store->timeline;
    play_view(store, &(struct view){.shows_runtime = true}, &slices->sink);
    VECTOR_EACH (track, &slices->tracks)
        require(slices, !track->open.count, "an ENTER has no LEAVE");
}

void slices_release(struct slices *slices)
{
    VECTOR_EACH (track, &slices->tracks)
        vector_free(&track->open);
    vector_free(&slices->tracks);
    totals_free(&slices->totals);
}

static char *describe(const struct totals *all, uint32_t id)
{
    const struct function_totals *totals =
        id < all->functions.count ? &all->functions.items[id] : &(struct function_totals){0};
    return xasprintf("calls %" PRIu64 ", total %" PRIu64 ", self %" PRIu64 ", max %" PRIu64,
                     totals->calls, totals->total, totals->self, totals->durations.max);
}

char *slices_compare_totals(const struct functions *functions, const struct totals *got,
                            const struct totals *wanted)
{
    char *difference = NULL;
    for (uint32_t id = 0; id < functions_count(functions) && !difference; id++) {
        char *text = describe(got, id);
        char *wanted_text = describe(wanted, id);
        if (strcmp(text, wanted_text) != 0)
            difference = xasprintf("%s: %s; wanted %s", functions_get(functions, id)->name, text,
                                   wanted_text);
        free(text);
        free(wanted_text);
    }
    return difference;
}
