/* The store knows at which of a track's instructions each frame began and ended. All the frames
 * that touch a stretch are read at once, so a step within it only searches them. */
#include "query/replay/replay_stack.h"

#include "base/memory.h"
#include "base/sorted.h"

struct counted_frame {
    uint64_t first, end; /* counts of the track's instructions */
    uint64_t return_address, end_time;
    uint32_t function;
    uint32_t caller; /* its place, plus 1 */
    bool is_unseen;  /* its entry was not traced, and its return has not been looked for */
};

struct stretch_frames {
    struct timeline_sink sink;
    struct placed_stretch stretch;
    VECTOR(struct counted_frame) list; /* as they began */
    uint32_t open;
};

void stretch_frames_free(struct stretch_frames *frames)
{
    if (frames)
        vector_free(&frames->list);
    free(frames);
}

static void take_frames(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct stretch_frames *frames = (struct stretch_frames *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind == TIMELINE_ENTER) {
            vector_push(&frames->list, (struct counted_frame){
                                           event->instructions, UINT64_MAX, event->return_address,
                                           event->time + event->duration, event->function,
                                           frames->open, !event->return_address});
            frames->open = (uint32_t)frames->list.count;
        } else if (event->kind == TIMELINE_LEAVE && frames->open) {
            frames->list.items[frames->open - 1].end = event->instructions;
            frames->open = frames->list.items[frames->open - 1].caller;
        }
    }
}

static struct stretch_frames *frames_of(struct replay *replay, const struct placed_stretch *stretch)
{
    struct stretch_frames *frames = replay->frames;
    if (frames && frames->stretch.of.track == stretch->of.track &&
        !placed_stretch_compare(&frames->stretch, stretch))
        return frames;
    stretch_frames_free(frames);
    frames = replay->frames = xcalloc(1, sizeof *frames);
    *frames = (struct stretch_frames){{take_frames}, .stretch = *stretch};
    struct view view = {GREATER(stretch->of.start, 1) - 1,
                        stretch->end + 1,
                        .only_track = stretch->of.track,
                        .has_positions = true,
                        .shows_runtime = true,
                        .is_uncut = true};
    struct query query;
    struct error never; /* only drawing samples can fail */
    query_open(&query, replay->store, &view, &never);
    query_play(&query, &frames->sink);
    query_close(&query);
    return frames;
}

/* The place, plus 1, of the frame that runs the instruction at that count. */
static uint32_t find_innermost(const struct timeline *timeline, const struct stretch_frames *frames,
                               const struct replay_point *point, uint64_t count)
{
    const struct counted_frame *list = frames->list.items;
    uint32_t place = (uint32_t)COUNT_UP_TO(&frames->list, first, count);
    /* An instruction that did not run is under the frame of its exception. */
    for (uint32_t i = place; point->position % 2 == 0 && i && list[i - 1].first == count; i--)
        if (list[i - 1].return_address == point->address &&
            function_is_exception(functions_get(timeline->functions, list[i - 1].function)))
            return list[i - 1].caller;
    while (place && list[place - 1].end <= count)
        place = list[place - 1].caller;
    return place;
}

/* A frame that was open before the trace began shows its caller's address by returning there. */
static void find_return(struct replay *replay, uint32_t track, struct counted_frame *frame,
                        uint32_t caller)
{
    const struct timeline *timeline = replay->store->timeline;
    const struct function *function = functions_get(timeline->functions, caller);
    struct replay_point after;
    frame->is_unseen = false;
    if (!function->image || !replay_find_count(replay, track, frame->end_time, frame->end, &after))
        return;
    uint64_t linked =
        timeline_link_address_in(timeline, replay->pid, after.code_time, caller, after.address);
    const struct symbol *symbol = symbols_at(function->image, linked);
    if (linked && symbol && (symbol->owner ? symbol->owner : symbol)->start == function->address)
        frame->return_address = after.address;
}

void replay_stack_at(struct replay *replay, const struct replay_point *point,
                     struct replay_stack *stack)
{
    const struct timeline *timeline = replay->store->timeline;
    struct stretch_frames *frames = frames_of(replay, &point->stretch);
    uint64_t count = point->stretch.before + point->position / 2 - point->stretch.of.first;
    uint64_t address = point->address;
    stack->frames.count = stack->exceptions = 0;
    for (uint32_t place = find_innermost(timeline, frames, point, count); place;) {
        struct counted_frame *frame = &frames->list.items[place - 1];
        bool is_exception =
            function_is_exception(functions_get(timeline->functions, frame->function)) &&
            stack->frames.count;
        vector_push(&stack->frames, (struct replay_frame){frame->function, is_exception,
                                                          is_exception ? 0 : address});
        stack->exceptions += is_exception;
        place = frame->caller;
        if (frame->is_unseen && place)
            find_return(replay, replay_track(point), frame, frames->list.items[place - 1].function);
        address = frame->return_address;
    }
    if (!stack->frames.count)
        vector_push(&stack->frames, (struct replay_frame){.address = address});
    for (struct replay_frame *low = stack->frames.items, *high = vector_last(&stack->frames);
         low < high; low++, high--) {
        struct replay_frame outer = *high;
        *high = *low;
        *low = outer;
    }
}
