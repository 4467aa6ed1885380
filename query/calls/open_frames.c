#include "query/calls/open_frames.h"

#include "base/memory.h"
#include "decode/watch.h"

static void follow_frames(struct timeline_sink *sink, const struct timeline_event *events,
                          size_t count)
{
    struct open_frames *open = (struct open_frames *)sink;
    for (const struct timeline_event *event = events; event < events + count && !open->is_found;
         event++) {
        if (event->kind > TIMELINE_LEAVE || event->track != open->call.track ||
            event->time > open->call.time)
            continue;
        if (event->kind == TIMELINE_ENTER) {
            vector_push(&open->frames, *event);
            open->is_found = open->is_call && call_is(&open->call, event);
        } else if (open->frames.count) {
            open->frames.count--;
        }
    }
}

static void play(struct open_frames *open, const struct query *whole, const struct store *store)
{
    uint64_t time = open->call.time;
    if (time < whole->plan.from || time > whole->plan.until)
        return;
    struct view view = {time - (time > 0), time + 1, .only_track = open->call.track,
                        .has_positions = true, .is_uncut = true};
    struct query part;
    query_open_part(&part, whole, store, &view);
    query_play(&part, &open->sink);
    query_close_part(&part);
}

void open_frames_at(struct open_frames *open, const struct query *whole, const struct store *store,
                    uint32_t track, uint64_t time)
{
    *open = (struct open_frames){
        {follow_frames}, whole->timeline, .call = {.track = track, .time = time}};
    play(open, whole, store);
}

bool open_frames_of(struct open_frames *open, const struct query *whole, const struct store *store,
                    const struct call *call)
{
    *open = (struct open_frames){{follow_frames}, whole->timeline, .call = *call, .is_call = true};
    play(open, whole, store);
    open->frames.count = open->is_found ? open->frames.count : 0;
    return open->is_found;
}

struct call_site open_frames_call_site(const struct open_frames *open, size_t index)
{
    const struct timeline *timeline = open->timeline;
    const struct timeline_event *frame = &open->frames.items[index], *callee = frame + 1;
    struct call_site unknown = {.place.file = ""};
    if (index + 1 == open->frames.count || callee->flags & TIMELINE_INLINED)
        return unknown;
    uint64_t address = timeline_link_address(timeline, frame->track, callee->time, frame->function,
                                             callee->return_address);
    if (!address)
        return unknown;
    /* A call returns to the next instruction, and an exception to the same. */
    address -= !function_is_exception(functions_get(timeline->functions, callee->function));
    struct source_frame places[WATCH_MAX_INLINED];
    size_t count = source_frames_at(functions_get(timeline->functions, frame->function)->image,
                                    address, places, COUNT_OF(places));
    size_t own = frame->flags & TIMELINE_INLINED ? 0 : count - 1;
    return count ? (struct call_site){address, places[own]} : unknown;
}
