/* Counts a filtered view's functions from its frames. The stack builder has counted the whole
 * recording by the same rules:
 *
 * - A call counts if it began in the window, on a selected thread and CPU.
 * - Its duration is the part in the window. That adds to its function's total, unless the function
 *   is already open on the track.
 * - A frame has self time while it is innermost, a selected STRETCH covers the track, and no gap
 *   does.
 *
 * An ITM capture has no stretches, and is always counted here. */
#include "query/totals/view_totals.h"

#include "base/memory.h"
#include "query/folded/folded_frames.h"
#include "query/label_cutter.h"
#include "query/totals/flow_counts.h"

struct open_frame {
    uint32_t function;
    bool is_inlined;
    uint64_t return_address;
};

struct track_count {
    VECTOR(struct open_frame) frames;
    uint64_t booked;      /* the time up to which self time is counted */
    uint64_t stretch_end; /* of the last selected stretch */
};

struct recount {
    struct timeline_sink sink;
    const struct query *query;
    struct totals *totals;
    struct track_count *tracks;
    struct map open_calls; /* by track and function */
    struct folded_frames frames;
    struct flow_counts *flow;
};

static void book_self_time(struct recount *recount, struct track_count *track, uint64_t time)
{
    const struct view_plan *plan = &recount->query->plan;
    uint64_t start = GREATER(track->booked, plan->from);
    uint64_t end = LESSER(LESSER(time, track->stretch_end), plan->until);
    if (end > start && track->frames.count)
        totals_of_function(recount->totals, vector_last(&track->frames)->function)->self +=
            end - start;
    track->booked = GREATER(track->booked, time);
}

static void count_allocation(struct recount *recount, const struct timeline_event *event)
{
    const struct query *query = recount->query;
    const struct track_count *track = &recount->tracks[event->track];
    struct allocation_site site = {.count = 1};
    for (size_t i = track->frames.count; i--;) {
        const struct open_frame *frame = &track->frames.items[i];
        unsigned traits = query->traits[frame->function];
        if (frame->is_inlined)
            continue;
        if (traits & TRAIT_ALLOCATOR && query->traits[site.callee] & TRAIT_ALLOCATOR)
            return;
        if (allocation_site_step(&site, frame->function, traits, frame->return_address))
            break;
    }
    site.address = timeline_link_address(query->timeline, event->track, event->time, site.function,
                                         site.address);
    allocation_sites_add(&recount->totals->allocations, site);
}

static void enter(struct recount *recount, const struct timeline_event *event)
{
    const struct query *query = recount->query;
    uint64_t open = map_get(&recount->open_calls, event->track, event->function);
    map_set(&recount->open_calls, event->track, event->function, open + 1);
    vector_push(&recount->tracks[event->track].frames,
                (struct open_frame){event->function, event->flags & TIMELINE_INLINED,
                                    event->return_address});
    uint64_t end = event->time + event->duration;
    if (!view_overlaps(query->plan.from, query->plan.until, event->time, end) ||
        !view_selects_flow(&query->view, query->timeline, event))
        return;
    uint64_t duration = LESSER(end, query->plan.until) - GREATER(event->time, query->plan.from);
    struct function_totals *totals = totals_of_function(recount->totals, event->function);
    bool is_call = !(event->flags & TIMELINE_UNSEEN_ENTRY) && event->time >= query->plan.from;
    totals->calls += is_call;
    if (!recount->flow && is_call)
        recount->totals->exceptions +=
            function_is_exception(functions_get(query->timeline->functions, event->function));
    if (is_call && query->traits[event->function] & TRAIT_ALLOCATOR &&
        !(event->flags & TIMELINE_INLINED))
        count_allocation(recount, event);
    totals->total += open ? 0 : duration;
    totals_add_duration(recount->totals, event->function, duration,
                        event->certainty == CERTAINTY_GUESSED);
}

static void leave(struct recount *recount, const struct timeline_event *event)
{
    struct track_count *track = &recount->tracks[event->track];
    if (!track->frames.count)
        return;
    uint32_t function = track->frames.items[--track->frames.count].function;
    map_set(&recount->open_calls, event->track, function,
            map_get(&recount->open_calls, event->track, function) - 1);
}

static void count_event(struct recount *recount, const struct timeline_event *event)
{
    const struct query *query = recount->query;
    struct track_count *track = &recount->tracks[event->track];
    if (event->kind == TIMELINE_ENTER || event->kind == TIMELINE_LEAVE) {
        book_self_time(recount, track, event->time);
        (event->kind == TIMELINE_ENTER ? enter : leave)(recount, event);
    } else if (event->kind == TIMELINE_GAP) {
        book_self_time(recount, track, event->time);
        track->booked = GREATER(track->booked, event->time + event->duration);
    } else if (event->kind == TIMELINE_SPAN_END) {
        folded_calls_end_span(query->folded, event->span);
        flow_counts_end_span(recount->flow, event->span);
    } else if (event->kind < TIMELINE_FOLDED ||
               !view_selects_flow(&query->view, query->timeline, event)) {
        return;
    } else if (event->kind == TIMELINE_STRETCH) {
        book_self_time(recount, track, event->time);
        track->stretch_end = event->time + event->duration;
        flow_counts_add(recount->flow, event);
    } else {
        struct found_calls found = folded_calls_find(query->folded, event);
        folded_frames_play(&recount->frames, query->traits, event, &found, &recount->sink);
    }
}

static void count_events(struct timeline_sink *sink, const struct timeline_event *events,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        count_event((struct recount *)sink, &events[i]);
}

static void copy_gaps(struct totals *totals, const struct totals *whole)
{
    memcpy(totals->gaps, whole->gaps, sizeof totals->gaps);
    totals->repairs = whole->repairs;
    totals->too_deep = whole->too_deep;
    totals->clamped_times = whole->clamped_times;
    for (uint32_t id = 0; id < whole->functions.count; id++)
        if (whole->functions.items[id].gaps)
            totals_of_function(totals, id)->gaps = whole->functions.items[id].gaps;
}

const struct totals *view_totals(const struct query *asked, struct totals *scratch)
{
    const struct store *store = asked->store;
    if (asked->drawn)
        return &asked->drawn_totals;
    bool is_itm = recording_content(asked->timeline->recording) == CONTENT_ITM_EVENTS;
    if (!is_itm && (!store->spans || !view_is_filtered(&asked->view)))
        return &store->totals;
    const struct view *filters = &asked->view;
    struct view view = {filters->from, filters->until,      filters->pids,   filters->tids,
                        filters->cpus, filters->goroutines, filters->labels, .shows_runtime = true};
    struct query query;
    struct error never;
    query_open(&query, store, &view, &never); /* only drawing samples can fail */
    size_t track_count = query.timeline->tracks.count;
    struct recount recount = {{count_events},
                              &query,
                              scratch,
                              xcalloc(track_count, sizeof *recount.tracks),
                              .flow = is_itm ? NULL : flow_counts_new(&query)};
    for (size_t i = 0; is_itm && i < track_count; i++)
        recount.tracks[i].stretch_end = UINT64_MAX;
    if (!is_itm)
        folded_calls_begin_pass(query.folded, true);
    label_cutter_play(
        query.timeline, &query.plan, query.calls,
        (struct log_selection){LOG_EVERYTHING, query.plan.from, .until = query.plan.until},
        &recount.sink);
    if (!is_itm) {
        folded_calls_end_pass(query.folded);
        flow_counts_finish(recount.flow, scratch);
    }
    copy_gaps(scratch, &store->totals);
    for (size_t i = 0; i < track_count; i++)
        vector_free(&recount.tracks[i].frames);
    free(recount.tracks);
    map_free(&recount.open_calls);
    vector_free(&recount.frames.leaves);
    query_close(&query);
    return scratch;
}
