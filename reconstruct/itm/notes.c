#include "reconstruct/itm/notes.h"

#include "base/memory.h"
#include "base/sorted.h"
#include "reconstruct/rtos/task_watch.h"

#include <stdio.h>

enum {
    MAX_LINE = 1024,
    /* Text with no newline ends when this many other events have come since its last byte. */
    MAX_PAUSE = 64,
};

static uint32_t numbered_name(struct itm_notes *notes, const char *kind, unsigned number)
{
    char name[32];
    snprintf(name, sizeof name, "%s %u", kind, number);
    return string_table_intern(&notes->timeline->strings, name);
}

static void end_line(struct itm_notes *notes, struct open_line *line)
{
    if (!line->position)
        return;
    line->event.text = string_table_intern(&notes->timeline->strings, buffer_string(&line->text));
    timeline_log_replace(notes->log, line->position, &line->event);
    line->position = line->text.size = 0;
}

static void add_text(struct itm_notes *notes, const struct itm_event *event, uint32_t track)
{
    struct open_line *line = &notes->lines[event->port];
    if (notes->events - line->last_event > MAX_PAUSE)
        end_line(notes, line);
    line->last_event = notes->events;
    for (unsigned i = 0; i < event->size; i++) {
        uint8_t byte = (uint8_t)(event->value >> 8 * i);
        if (itm_ends_line(byte) || line->text.size == MAX_LINE)
            end_line(notes, line);
        if (itm_ends_line(byte))
            continue;
        if (!line->position) {
            line->position = timeline_log_reserve(notes->log);
            line->event =
                (struct timeline_event){.kind = TIMELINE_NOTE,
                                        .time = event->time,
                                        .track = track,
                                        .thread = notes->core,
                                        .name = numbered_name(notes, "ITM port", event->port)};
        }
        buffer_u8(&line->text, byte);
    }
}

void itm_notes_add(struct itm_notes *notes, const struct itm_event *event, uint32_t track)
{
    notes->events++;
    if (itm_event_is_text(event)) {
        add_text(notes, event, track);
    } else if (event->kind == ITM_SOFTWARE || (event->kind == ITM_DATA && event->has_value)) {
        uint32_t name =
            numbered_name(notes, event->kind == ITM_DATA ? "DWT watch" : "ITM port", event->port);
        timeline_log_append(notes->log, &(struct timeline_event){.kind = TIMELINE_COUNTER,
                                                                 .time = event->time,
                                                                 .value = event->value,
                                                                 .track = notes->core,
                                                                 .name = name});
    } else if (event->kind >= ITM_OVERFLOW) {
        for (size_t port = 0; port < COUNT_OF(notes->lines); port++)
            end_line(notes, &notes->lines[port]);
    }
}

void itm_notes_finish(struct itm_notes *notes)
{
    for (size_t port = 0; port < COUNT_OF(notes->lines); port++) {
        end_line(notes, &notes->lines[port]);
        buffer_free(&notes->lines[port].text);
    }
}

struct turn {
    uint64_t time;
    uint32_t track;
};

struct annotator {
    struct timeline_sink sink;
    struct itm_notes notes;
    const struct store *store;
    struct itm_places places;
    VECTOR(struct turn) turns; /* of the tasks on the core */
    int task_watch;
    uint64_t time, losses;
};

static void note_turns(struct timeline_sink *sink, const struct timeline_event *events,
                       size_t count)
{
    struct annotator *annotator = (struct annotator *)sink;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        annotator->notes.core = annotator->notes.core ? annotator->notes.core : event->thread;
        if (event->thread == annotator->notes.core)
            vector_push(&annotator->turns, (struct turn){event->time, event->track});
    }
}

static void annotate(void *context, const struct itm_event *event)
{
    struct annotator *annotator = context;
    const struct timeline *timeline = annotator->store->timeline;
    const struct itm_place *place = itm_place_of(&annotator->places, event);
    if (!place || !annotator->turns.count || task_watch_saw(annotator->task_watch, event))
        return;
    uint64_t time = annotator->store->spans->list.spans.items[place->span].origin + place->time;
    struct itm_event placed = *event;
    placed.time = annotator->time = GREATER(annotator->time, LESSER(time, timeline->end));
    annotator->losses += event->kind >= ITM_OVERFLOW;
    size_t turn = GREATER(COUNT_UP_TO(&annotator->turns, time, placed.time), 1) - 1;
    itm_notes_add(&annotator->notes, &placed, annotator->turns.items[turn].track);
}

bool itm_notes_add_beside(struct store *store, struct error *error)
{
    struct timeline *timeline = store->timeline;
    const struct recording *recording = timeline->recording;
    struct annotator *annotator = xcalloc(1, sizeof *annotator);
    *annotator = (struct annotator){{note_turns},
                                    {timeline, .log = timeline_log_new(timeline)},
                                    store,
                                    itm_place_frames(recording, &store->spans->list),
                                    .task_watch = task_watch_find(recording),
                                    .time = timeline->start};
    log_play(timeline->logs.items[0], log_all(LOG_FLOW), &annotator->sink);
    itm_each_event(recording->itm, annotate, annotator);
    itm_notes_finish(&annotator->notes);
    if (annotator->losses)
        timeline_add_caveat(timeline, "the ITM lost packets: some of its text or data is missing");
    bool is_sealed = timeline_log_seal(annotator->notes.log, error);
    vector_free(&annotator->turns);
    vector_free(&annotator->places.list);
    free(annotator);
    return is_sealed;
}
