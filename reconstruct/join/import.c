#include "reconstruct/join/import.h"

#include "base/memory.h"
#include "reconstruct/store/timeline_log.h"

struct importer {
    struct timeline_sink sink;
    const struct join *join;
    const uint32_t *tracks;
    bool (*wanted)(const struct timeline_event *event);
    VECTOR(uint32_t) stacks;
    struct timeline_log *log;
};

uint32_t import_string(const struct join *join, uint32_t string)
{
    return string_table_intern(&join->hardware.timeline->strings,
                               string_table_text(&join->software.timeline->strings, string));
}

/* A stack's caller always has a lower number. */
static void import_stacks(struct importer *importer)
{
    struct timeline *ours = importer->join->hardware.timeline;
    const struct timeline *theirs = importer->join->software.timeline;
    vector_cover(&importer->stacks, 0);
    VECTOR_EACH (node, &theirs->stacks.nodes) {
        struct stack_node copy = *node;
        copy.caller = importer->stacks.items[node->caller];
        copy.function = functions_of_name(ours->functions,
                                          functions_get(theirs->functions, node->function)->name);
        copy.file = import_string(importer->join, node->file);
        vector_push(&importer->stacks, stack_table_intern(&ours->stacks, copy));
    }
}

static void copy_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct importer *importer = (struct importer *)sink;
    const struct join *join = importer->join;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        struct timeline_event copy = *event;
        copy.track = importer->tracks[event->track];
        if (!copy.track || (importer->wanted && !importer->wanted(event)))
            continue;
        copy.time = join_time(join, event->time);
        copy.duration = timeline_event_looks_back(event)
                            ? copy.time - join_time(join, event->time - event->duration)
                            : join_time(join, event->time + event->duration) - copy.time;
        copy.thread = importer->tracks[event->thread];
        copy.other = event->kind == TIMELINE_NOTE ? import_string(join, event->other)
                                                  : importer->tracks[event->other];
        copy.name = import_string(join, event->name);
        copy.stack = importer->stacks.items[event->stack];
        timeline_log_append(importer->log, &copy);
    }
}

bool import_events(const struct join *join, const uint32_t *tracks,
                   bool (*wanted)(const struct timeline_event *event), struct error *error)
{
    struct importer importer = {.sink = {copy_events},
                                .join = join,
                                .tracks = tracks,
                                .wanted = wanted,
                                .log = timeline_log_new(join->hardware.timeline)};
    import_stacks(&importer);
    log_play(join->software.timeline->logs.items[0], log_all(LOG_STATES), &importer.sink);
    vector_free(&importer.stacks);
    return timeline_log_seal(importer.log, error);
}
