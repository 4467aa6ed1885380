#include "query/folded/folded_frames.h"

#include "base/memory.h"

enum {
    BATCH_EVENTS = 128
};

struct frame_batch {
    struct timeline_sink *sink;
    size_t count;
    struct timeline_event events[BATCH_EVENTS];
};

static inline struct timeline_event *claim(struct frame_batch *batch)
{
    if (batch->count == BATCH_EVENTS) {
        batch->sink->events(batch->sink, batch->events, batch->count);
        batch->count = 0;
    }
    return &batch->events[batch->count++];
}

void folded_frames_play(struct folded_frames *frames, const uint8_t *traits,
                        const struct timeline_event *folded, const struct found_calls *found,
                        struct timeline_sink *sink)
{
    struct frame_batch batch;
    batch.sink = sink;
    batch.count = 0;
    unsigned scheduler_traits = folded->track == folded->thread ? TRAIT_GO : 0;
    size_t depth = 0;
    for (size_t i = 0; i < found->count; i++) {
        const struct bundled_call *call = &found->calls[i];
        const struct call_detail *detail = &found->details[i];
        while (depth > call->depth)
            *claim(&batch) = frames->leaves.items[--depth];
        vector_reserve(&frames->leaves, depth + 1);
        uint8_t outer_flags = depth ? frames->leaves.items[depth - 1].flags : folded->flags;
        bool is_inlined = detail->return_address == CALL_IS_INLINED;
        uint64_t start = GREATER(found->time + call->start, folded->time);
        uint64_t end = GREATER(found->time + call->start + call->duration, folded->time);

        struct timeline_event *enter = claim(&batch), *leave = &frames->leaves.items[depth++];
        enter->time = start;
        leave->time = end;
        enter->duration = leave->duration = end - start;
        enter->instructions = folded->instructions + detail->first_instruction;
        leave->instructions = folded->instructions + detail->last_instruction;
        enter->return_address = is_inlined ? 0 : detail->return_address;
        leave->return_address = 0;
        enter->track = leave->track = folded->track;
        enter->thread = leave->thread = folded->thread;
        enter->cpu = leave->cpu = folded->cpu;
        enter->function = leave->function = call->function;
        enter->stack = leave->stack = 0;
        enter->kind = TIMELINE_ENTER;
        leave->kind = TIMELINE_LEAVE;
        enter->detail = leave->detail = enter->certainty = leave->certainty = 0;
        enter->flags = leave->flags =
            (outer_flags & TIMELINE_SCHEDULER) | (is_inlined ? TIMELINE_INLINED : 0) |
            (traits[call->function] & scheduler_traits ? TIMELINE_SCHEDULER : 0);
    }
    while (depth)
        *claim(&batch) = frames->leaves.items[--depth];
    if (batch.count)
        sink->events(sink, batch.events, batch.count);
}
