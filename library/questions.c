/* Questions that have one answer: names, totals and stacks. */
#include "base/memory.h"
#include "export/durations.h"
#include "export/names.h"
#include "library/trace.h"
#include "query/calls/open_frames.h"

static enum bt_status check_function(struct bt_trace *trace, enum bt_status status,
                                     uint32_t function)
{
    return status || function < trace->functions.list.count
               ? status
               : trace_fail(trace, BT_BAD_ARGUMENT, "there is no function %u", function);
}

enum bt_status trace_need_track(struct bt_trace *trace, uint32_t track)
{
    enum bt_status status = trace_need_timeline(trace);
    return status || (track && track < trace->store->timeline->tracks.count)
               ? status
               : trace_fail(trace, BT_BAD_ARGUMENT, "there is no track %u", track);
}

const char *bt_function_name(const struct bt_trace *trace, uint32_t function)
{
    return !trace->crew.is_broken && function < trace->functions.list.count
               ? trace->functions.list.items[function].function.name
               : "";
}

static enum bt_status find_source(struct bt_trace *trace)
{
    trace->place = function_source(&trace->functions.list.items[trace->number].function);
    return BT_OK;
}

enum bt_status bt_function_get(struct bt_trace *trace, uint32_t function, struct bt_function *out)
{
    enum bt_status status = check_function(trace, trace_need_recording(trace), function);
    if (status)
        return status;
    trace->number = function;
    status = trace_run(trace, find_source);
    if (status)
        return status;
    const struct function *found = &trace->functions.list.items[function].function;
    struct bt_function own = {0,
                              found->name,
                              found->image ? image_path(found->image) : "",
                              trace->place.file,
                              found->address,
                              trace->place.line};
    return trace_give(trace, out, &own, sizeof own);
}

enum bt_status bt_function_find(struct bt_trace *trace, const char *name, uint32_t *function)
{
    enum bt_status status = trace_need_timeline(trace);
    for (size_t i = (size_t)*function + 1; !status && i < trace->functions.list.count; i++)
        if (strcmp(trace->functions.list.items[i].function.name, name) == 0) {
            *function = (uint32_t)i;
            return BT_OK;
        }
    return status ? status : BT_END;
}

enum bt_status bt_trace_totals(struct bt_trace *trace, struct bt_totals *totals)
{
    enum bt_status status = trace_need_timeline(trace);
    if (status)
        return status;
    const struct timeline *timeline = trace->store->timeline;
    const struct totals *all = trace->totals;
    struct bt_totals own = {.start = timeline->start,
                            .end = timeline->end,
                            .instructions = all->instructions,
                            .calls = all->calls,
                            .returns = all->returns,
                            .exceptions = all->exceptions,
                            .gaps = totals_gap_count(all),
                            .tracks = (uint32_t)timeline->tracks.count - 1,
                            .functions = (uint32_t)trace->functions.list.count};
    return trace_give(trace, totals, &own, sizeof own);
}

enum bt_status bt_function_totals(struct bt_trace *trace, uint32_t function,
                                  struct bt_function_totals *totals)
{
    enum bt_status status = check_function(trace, trace_need_timeline(trace), function);
    if (status)
        return status;
    uint32_t id = trace->functions.list.items[function].in_store - 1;
    const struct function_totals *found = id < trace->totals->functions.count
                                              ? &trace->totals->functions.items[id]
                                              : &(struct function_totals){0};
    struct durations durations = {trace->store->timeline, &found->durations, found->guessed};
    struct bt_function_totals own = {0,
                                     found->calls,
                                     found->self,
                                     found->total,
                                     durations_percentile(durations, 50),
                                     durations_percentile(durations, 99),
                                     durations_percentile(durations, 100)};
    return trace_give(trace, totals, &own, sizeof own);
}

enum bt_status bt_track_get(struct bt_trace *trace, uint32_t track, struct bt_track *out)
{
    static const enum bt_track_kind kinds[] = {[TRACK_THREAD] = BT_TRACK_THREAD,
                                               [TRACK_GOROUTINE] = BT_TRACK_GOROUTINE,
                                               [TRACK_CORE] = BT_TRACK_CORE,
                                               [TRACK_TASK] = BT_TRACK_TASK,
                                               [TRACK_RUNTIME] = BT_TRACK_RUNTIME};
    enum bt_status status = trace_need_track(trace, track);
    if (status)
        return status;
    const struct timeline *timeline = trace->store->timeline;
    const struct track *found = &timeline->tracks.items[track];
    struct bt_track own = {0,
                           string_table_text(&timeline->strings, found->name),
                           found->id,
                           found->pid,
                           kinds[found->kind],
                           found->identity == CERTAINTY_GUESSED ? BT_GUESSED : 0};
    return trace_give(trace, out, &own, sizeof own);
}

uint32_t trace_event_flags(const struct timeline_event *event)
{
    return (event->certainty == CERTAINTY_GUESSED ? BT_GUESSED : 0) |
           (event->flags & TIMELINE_UNSEEN_ENTRY ? BT_UNSEEN_ENTRY : 0) |
           (event->flags & TIMELINE_FAULT ? BT_FAULT : 0) |
           (event->flags & TIMELINE_INLINED ? BT_INLINED : 0);
}

uint64_t trace_call_duration(const struct bt_trace *trace, const struct timeline_event *event)
{
    return event->certainty != CERTAINTY_GUESSED && timeline_has_durations(trace->store->timeline)
               ? event->duration
               : BT_UNKNOWN;
}

static enum bt_status find_stack(struct bt_trace *trace)
{
    struct open_frames open;
    open_frames_at(&open, &trace->whole, trace->store, trace->number, trace->time);
    trace->frames.count = 0;
    for (size_t i = open.frames.count; i--;) {
        const struct timeline_event *frame = &open.frames.items[i];
        struct source_frame place = open_frames_call_site(&open, i).place;
        vector_push(&trace->frames,
                    (struct bt_frame){
                        0, frame->time, trace_call_duration(trace, frame), place.file, place.line,
                        function_number(&trace->functions, &trace->store_numbers, frame->function),
                        trace_event_flags(frame)});
    }
    vector_free(&open.frames);
    return BT_OK;
}

enum bt_status bt_stack_at(struct bt_trace *trace, uint32_t track, uint64_t time,
                           struct bt_frame *frames, size_t capacity, size_t *depth)
{
    enum bt_status status = trace_need_track(trace, track);
    if (status)
        return status;
    trace->number = track;
    trace->time = time;
    status = trace_run(trace, find_stack);
    *depth = status ? 0 : trace->frames.count;
    for (size_t i = 0; !status && i < LESSER(capacity, *depth); i++) {
        void *frame = (char *)frames + i * frames->size;
        memmove(frame, frames, sizeof frames->size);
        status = trace_give(trace, frame, &trace->frames.items[i], sizeof *frames);
    }
    return status;
}
