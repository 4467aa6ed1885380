/* Places the ITM's frames in an ETM's flow. The two have no clock in common, but they share a
 * funnel. So the ETM's trace is decoded a frame at a time, and each frame of the ITM gets the point
 * that flow had reached when it came. */
#include "base/memory.h"
#include "base/sorted.h"
#include "decode/coresight/protocol.h"
#include "decode/itm.h"

struct placer {
    struct trial_follower follower;
    const struct itm_trace *trace;
    struct itm_places places;
    struct itm_place now;
    size_t dated;
};

static void reach_frame(struct trial_follower *follower, const uint8_t *at, uint64_t instructions)
{
    struct placer *placer = (struct placer *)follower;
    const struct itm_trace *trace = placer->trace;
    placer->now.instructions = instructions;
    for (size_t i = placer->places.list.count;
         i < trace->frames.count && (uintptr_t)trace->frames.items[i].at < (uintptr_t)at; i++) {
        placer->now.end = trace->frames.items[i].end;
        vector_push(&placer->places.list, placer->now);
    }
}

static void pass_event(struct trial_follower *follower, const struct flow_event *event)
{
    struct placer *placer = (struct placer *)follower;
    struct itm_place *places = placer->places.list.items;
    placer->now.time = event->time;
    for (; placer->dated < placer->places.list.count &&
           places[placer->dated].instructions <= event->instructions;
         placer->dated++)
        places[placer->dated].time = event->time;
    if (event->kind == FLOW_END)
        placer->now.instructions = event->instructions;
}

struct itm_places itm_place_frames(const struct recording *recording, const struct span_list *spans)
{
    const struct coresight *trace = recording->coresight;
    struct placer placer = {{reach_frame, pass_event}, .trace = recording->itm};
    struct trial_decoder *decoder = trial_decoder_new(recording);
    const struct piece *piece = trace->pieces.items;
    bool has_span = false;
    for (size_t i = 0; i < spans->spans.count; i++) {
        const struct span *span = &spans->spans.items[i];
        if (span->stream != trace->pieces.items->unit)
            continue;
        while (piece < vector_last(&trace->pieces) && piece->start < span->start)
            piece++;
        has_span = true;
        placer.now = (struct itm_place){.span = i};
        trial_decoder_follow(decoder, piece, span->start_time, &placer.follower);
        placer.dated = placer.places.list.count;
    }
    trial_decoder_free(decoder);
    for (size_t i = placer.places.list.count; has_span && i < placer.trace->frames.count; i++) {
        placer.now.end = placer.trace->frames.items[i].end;
        vector_push(&placer.places.list, placer.now);
    }
    return placer.places;
}

const struct itm_place *itm_place_of(const struct itm_places *places, const struct itm_event *event)
{
    if (!places->list.count)
        return NULL;
    return &places->list.items[LESSER(COUNT_UP_TO(&places->list, end, event->offset),
                                      places->list.count - 1)];
}
