#include "query/label_cutter.h"

#include "base/memory.h"

enum {
    BATCH_EVENTS = 256
};

struct cut_track {
    VECTOR(struct timeline_event) enters; /* of the open frames, uncut */
    uint32_t labels;
    uint64_t labels_end;
};

struct cutter {
    struct timeline_sink sink, *next;
    const bool *wanted;
    struct cut_track *tracks;
    size_t count;
    struct timeline_event batch[BATCH_EVENTS];
};

static void send(struct cutter *cutter, struct timeline_event event)
{
    if (cutter->count == BATCH_EVENTS) {
        cutter->next->events(cutter->next, cutter->batch, cutter->count);
        cutter->count = 0;
    }
    cutter->batch[cutter->count++] = event;
}

static bool passes(const struct cutter *cutter, const struct cut_track *track)
{
    return !cutter->wanted || cutter->wanted[track->labels];
}

static void send_enter(struct cutter *cutter, const struct cut_track *track,
                       struct timeline_event enter)
{
    if (track->labels)
        enter.duration =
            LESSER(enter.duration, track->labels_end - LESSER(track->labels_end, enter.time));
    send(cutter, enter);
}

/* The frame of `enter`, as it begins or ends at the change. */
static struct timeline_event edge_at(struct timeline_event enter,
                                     const struct timeline_event *change, enum timeline_kind kind)
{
    uint64_t end = enter.time + enter.duration, time = GREATER(change->time, enter.time);
    enter.duration = kind == TIMELINE_ENTER ? end - LESSER(end, time) : time - enter.time;
    enter.flags &= (uint8_t)~TIMELINE_UNSEEN_ENTRY;
    enter.flags |= kind == TIMELINE_ENTER ? TIMELINE_UNSEEN_ENTRY : 0;
    enter.time = time;
    enter.instructions = change->instructions;
    enter.kind = kind;
    return enter;
}

static void change_labels(struct cutter *cutter, struct cut_track *track,
                          const struct timeline_event *change)
{
    for (size_t i = track->enters.count; passes(cutter, track) && i--;)
        send(cutter, edge_at(track->enters.items[i], change, TIMELINE_LEAVE));
    if (!cutter->wanted || cutter->wanted[change->name])
        send(cutter, *change);
    track->labels = labels_after(change);
    track->labels_end = change->time + change->duration;
    for (size_t i = 0; passes(cutter, track) && i < track->enters.count; i++)
        send_enter(cutter, track, edge_at(track->enters.items[i], change, TIMELINE_ENTER));
}

static void cut_events(struct timeline_sink *sink, const struct timeline_event *events,
                       size_t count)
{
    struct cutter *cutter = (struct cutter *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        struct cut_track *track = &cutter->tracks[event->track];
        if (event->kind == TIMELINE_ENTER)
            vector_push(&track->enters, *event);
        else if (event->kind == TIMELINE_LEAVE && track->enters.count)
            track->enters.count--;
        bool is_flow = event->kind <= TIMELINE_LEAVE || event->kind == TIMELINE_FOLDED ||
                       event->kind == TIMELINE_STRETCH;
        if (is_label_change(event))
            change_labels(cutter, track, event);
        else if (event->kind == TIMELINE_ENTER && passes(cutter, track))
            send_enter(cutter, track, *event);
        else if (!is_flow || passes(cutter, track))
            send(cutter, *event);
    }
}

void label_cutter_play(const struct timeline *timeline, const struct view_plan *plan,
                       const struct timeline_log *log, struct log_selection selection,
                       struct timeline_sink *sink)
{
    if (!plan->cuts_at_labels) {
        log_play(log, selection, sink);
        return;
    }
    struct cutter cutter = {{cut_events},
                            sink,
                            plan->wanted_labels,
                            .tracks = xcalloc(timeline->tracks.count, sizeof *cutter.tracks)};
    selection.classes |= LOG_STATES;
    log_play(log, selection, &cutter.sink);
    if (cutter.count)
        sink->events(sink, cutter.batch, cutter.count);
    for (size_t i = 0; i < timeline->tracks.count; i++)
        vector_free(&cutter.tracks[i].enters);
    free(cutter.tracks);
}
