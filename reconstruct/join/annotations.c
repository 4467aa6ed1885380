#include "reconstruct/join/annotations.h"

#include "base/memory.h"

#define BEFORE_THE_TRACE "(begun before the trace)"

static uint32_t intern(struct translation *translation, const char *text)
{
    return string_table_intern(&translation->timeline->strings, text);
}

/* On the goroutine's track, or with none, on the runtime's. */
static struct timeline_event range_on(const struct translation *translation,
                                      const struct traced_goroutine *goroutine,
                                      enum range_kind kind, uint32_t name, uint64_t task)
{
    return (struct timeline_event){
        .kind = TIMELINE_RANGE_BEGIN,
        .detail = kind,
        .track = goroutine ? goroutine->track : translation->runtime,
        .other = !goroutine && translation->actor ? translation->actor->track : 0,
        .name = name,
        .value = task};
}

static struct unfinished begin(struct translation *translation, const struct gotrace_event *event,
                               struct timeline_event range)
{
    range.stack = translation_stack(translation, gotrace_event_stack(event));
    if (event->kind == GO_EVENT_GC_ACTIVE || event->kind == GO_EVENT_ASSIST_ACTIVE)
        range.flags = TIMELINE_UNSEEN_ENTRY;
    return translation_log(translation, range);
}

static void end(struct translation *translation, const struct traced_goroutine *goroutine,
                enum range_kind kind, struct unfinished *open)
{
    struct timeline_event range = range_on(translation, goroutine, kind, open->name, open->value);
    range.kind = TIMELINE_RANGE_END;
    if (!translation_finish(translation, open))
        return;
    range.duration = translation->now - open->time;
    translation_log(translation, range);
}

/* Begins a range that turns out to have begun at `time`. */
static struct unfinished begin_in_past(struct translation *translation, struct timeline_slot *past,
                                       uint64_t time, struct timeline_event range)
{
    range.time = time;
    range.flags = TIMELINE_UNSEEN_ENTRY;
    return (struct unfinished){timeline_log_insert(translation->log, past, &range), time,
                               range.value, range.name, range.track};
}

static void end_task(struct translation *translation, uint64_t id)
{
    struct unfinished *open = map_get_pointer(&translation->tasks, id, 0);
    if (!open)
        return;
    end(translation, NULL, RANGE_TASK, open);
    map_set(&translation->tasks, id, 0, 0);
    free(open);
}

static void take_task(struct translation *translation, const struct gotrace_event *event)
{
    uint64_t id = event->args[0];
    if (!map_get(&translation->tasks, id, 0)) {
        struct unfinished *open = xmalloc(sizeof *open);
        struct timeline_event range = range_on(translation, NULL, RANGE_TASK, 0, id);
        if (event->kind == GO_EVENT_TASK_BEGIN) {
            range.name = translation_string(translation, event->args[2]);
            *open = begin(translation, event, range);
        } else {
            range.name = intern(translation, BEFORE_THE_TRACE);
            range.other = 0;
            *open =
                begin_in_past(translation, &translation->past, translation->timeline->start, range);
        }
        map_set_pointer(&translation->tasks, id, 0, open);
    }
    if (event->kind == GO_EVENT_TASK_END)
        end_task(translation, id);
}

static void take_region(struct translation *translation, const struct gotrace_event *event)
{
    struct traced_goroutine *actor = translation->actor;
    if (!actor)
        return;
    struct timeline_event range =
        range_on(translation, actor, RANGE_REGION, translation_string(translation, event->args[1]),
                 event->args[0]);
    if (event->kind == GO_EVENT_REGION_BEGIN) {
        vector_push(&actor->regions, begin(translation, event, range));
    } else if (actor->regions.count) {
        end(translation, actor, RANGE_REGION, &actor->regions.items[--actor->regions.count]);
    } else if (actor->past.position) {
        struct unfinished open = begin_in_past(translation, &actor->past, actor->first_seen, range);
        end(translation, actor, RANGE_REGION, &open);
    }
}

static void take_assist(struct translation *translation, const struct gotrace_event *event)
{
    struct traced_goroutine *goroutine =
        event->kind == GO_EVENT_ASSIST_ACTIVE
            ? map_get_pointer(&translation->goroutines, event->args[0], 0)
            : translation->actor;
    if (goroutine && event->kind == GO_EVENT_ASSIST_END)
        end(translation, goroutine, RANGE_ASSIST, &goroutine->assist);
    else if (goroutine && !goroutine->assist.position)
        goroutine->assist = begin(translation, event,
                                  range_on(translation, goroutine, RANGE_ASSIST,
                                           intern(translation, "GC mark assist"), 0));
}

static void note(struct translation *translation, const struct gotrace_event *event,
                 struct timeline_event note)
{
    note.kind = TIMELINE_NOTE;
    note.track = translation->actor ? translation->actor->track : translation->thread;
    note.stack = translation_stack(translation, gotrace_event_stack(event));
    if (note.track)
        translation_log(translation, note);
}

static void count(struct translation *translation, const char *name, uint64_t value)
{
    translation_log(translation, (struct timeline_event){.kind = TIMELINE_COUNTER,
                                                         .track = translation->runtime,
                                                         .name = intern(translation, name),
                                                         .value = value});
}

static void take_instant(struct translation *translation, const struct gotrace_event *event)
{
    const uint64_t *args = event->args;
    if (event->kind == GO_EVENT_LOG) {
        uint32_t key = translation_string(translation, args[1]);
        note(translation, event,
             (struct timeline_event){.name = key ? key : intern(translation, "log"),
                                     .other = translation_string(translation, args[2]),
                                     .value = args[0]});
    } else if (event->kind == GO_EVENT_LABEL) {
        note(translation, event,
             (struct timeline_event){.name = translation_string(translation, args[0])});
    } else if (event->kind == GO_EVENT_SAMPLE) {
        note(translation, event,
             (struct timeline_event){.name = intern(translation, TIMELINE_CPU_SAMPLE)});
    } else if (event->kind == GO_EVENT_HEAP_ALLOC) {
        count(translation, "heap allocated", args[0]);
    } else if (event->kind == GO_EVENT_HEAP_GOAL) {
        count(translation, "heap goal", args[0]);
    } else if (event->kind == GO_EVENT_PROCS_CHANGE) {
        count(translation, "GOMAXPROCS", args[0]);
    }
}

void annotations_take(struct translation *translation, const struct gotrace_event *event)
{
    switch (event->kind) {
    case GO_EVENT_GC_ACTIVE:
    case GO_EVENT_GC_BEGIN:
        if (!translation->cycle.position)
            translation->cycle =
                begin(translation, event,
                      range_on(translation, NULL, RANGE_GC, intern(translation, "GC"), 0));
        break;
    case GO_EVENT_GC_END:
        end(translation, NULL, RANGE_GC, &translation->cycle);
        break;
    case GO_EVENT_STW_BEGIN:
        end(translation, NULL, RANGE_STOP_THE_WORLD, &translation->pause);
        translation->pause = begin(translation, event,
                                   range_on(translation, NULL, RANGE_STOP_THE_WORLD,
                                            translation_string(translation, event->args[0]), 0));
        break;
    case GO_EVENT_STW_END:
        end(translation, NULL, RANGE_STOP_THE_WORLD, &translation->pause);
        break;
    case GO_EVENT_ASSIST_ACTIVE:
    case GO_EVENT_ASSIST_BEGIN:
    case GO_EVENT_ASSIST_END:
        take_assist(translation, event);
        break;
    case GO_EVENT_TASK_BEGIN:
    case GO_EVENT_TASK_END:
        take_task(translation, event);
        break;
    case GO_EVENT_REGION_BEGIN:
    case GO_EVENT_REGION_END:
        take_region(translation, event);
        break;
    default:
        take_instant(translation, event);
        break;
    }
}

void annotations_finish_goroutine(struct translation *translation,
                                  struct traced_goroutine *goroutine)
{
    end(translation, goroutine, RANGE_ASSIST, &goroutine->assist);
    while (goroutine->regions.count)
        end(translation, goroutine, RANGE_REGION,
            &goroutine->regions.items[--goroutine->regions.count]);
    vector_free(&goroutine->regions);
}

void annotations_finish(struct translation *translation)
{
    end(translation, NULL, RANGE_STOP_THE_WORLD, &translation->pause);
    end(translation, NULL, RANGE_GC, &translation->cycle);
    for (size_t i = 0; i < translation->tasks.capacity; i++) {
        struct unfinished *open = (void *)(uintptr_t)translation->tasks.entries[i].value;
        if (open)
            end(translation, NULL, RANGE_TASK, open);
        free(open);
    }
    map_free(&translation->tasks);
}
