/* Turns timeline events into those of a Go execution trace. */
#include "base/memory.h"
#include "export/gotrace/id_map.h"
#include "export/names.h"
#include "query/pattern.h"

enum {
    /* Go's reader holds a whole generation in memory. */
    GENERATION_EVENTS = 500000
};

struct go_trace {
    struct exporter exporter;
    struct id_map ids;
    struct pattern *regions; /* or NULL */
    VECTOR(uint64_t) function_names;
    uint64_t region_count;
    uint64_t open_cycles, gc_sequence, gc_time; /* the processes of a trace share one GC */
    struct map pauses;                          /* who stopped the world, by the runtime's track */
    struct map tasks;                           /* those begun */
};

static struct track_goroutine *goroutine_on(const struct id_map *ids, uint32_t thread)
{
    return thread ? (struct track_goroutine *)ids->threads[thread].goroutine : NULL;
}

/* The thread on which `other` wakes or creates a goroutine. The trace credits whoever runs there.
 */
static struct go_thread *acting_thread(struct id_map *ids, const struct timeline_event *event)
{
    struct track_goroutine *g = id_map_goroutine(ids, event->other);
    if (g && g->goroutine.thread)
        return g->goroutine.thread;
    return &ids->threads[goroutine_on(ids, event->thread) ? 0 : event->thread];
}

static void create(struct id_map *ids, struct track_goroutine *g,
                   const struct timeline_event *event)
{
    if (g->goroutine.status)
        return;
    struct go_thread *thread = acting_thread(ids, event);
    if (thread->goroutine && thread->goroutine->status != GO_STATUS_RUNNING)
        thread = &ids->threads[0];
    id_map_create(ids, g, thread, event->time, event->stack);
}

/* The format lets only a running goroutine give a reason and a stack, so any other is made to run
 * for an instant. */
static void leave(struct id_map *ids, struct track_goroutine *g, const struct timeline_event *event,
                  enum go_event kind, uint64_t reason)
{
    uint64_t stack = id_map_stack(ids, event->stack);
    if (!stack && !g->has_run)
        stack = id_map_own_stack(ids, g);
    id_map_run(ids, g, 0, event->time);
    go_leave(&ids->scheduler, &g->goroutine, event->time,
             (struct go_record){kind, {reason, stack}});
}

static void make_runnable(struct id_map *ids, struct track_goroutine *g,
                          const struct timeline_event *event, uint64_t reason)
{
    struct go_goroutine *goroutine = &g->goroutine;
    id_map_introduce(ids, g, event->time, GO_STATUS_RUNNABLE);
    if (goroutine->status == GO_STATUS_SYSCALL)
        go_end_blocked_syscall(&ids->scheduler, goroutine, event->time);
    else if (goroutine->status == GO_STATUS_RUNNING)
        leave(ids, g, event, GO_EVENT_STOP, reason);
    else
        go_unblock(&ids->scheduler, goroutine, acting_thread(ids, event), event->time,
                   id_map_stack(ids, event->stack));
}

static void begin_syscall(struct id_map *ids, struct track_goroutine *g, uint32_t thread,
                          const struct timeline_event *event)
{
    id_map_run(ids, g, thread, event->time);
    go_begin_syscall(&ids->scheduler, &g->goroutine, event->time, id_map_stack(ids, event->stack));
}

/* A link is as certain as the last log says. Go's viewer shows a label in the slice's name. */
static void label_link(struct id_map *ids, struct track_goroutine *g,
                       const struct timeline_event *event)
{
    uint64_t certainty = ids->certainties[event->certainty];
    if (event->certainty != g->link)
        id_map_annotate(ids, g, event->time,
                        (struct go_record){GO_EVENT_LOG, {0, ids->link_key, certainty}});
    if (event->certainty == CERTAINTY_GUESSED)
        id_map_annotate(ids, g, event->time, (struct go_record){GO_EVENT_LABEL, {certainty}});
    g->link = event->certainty;
}

static void put_goroutine_state(struct id_map *ids, struct track_goroutine *g,
                                const struct timeline_event *event)
{
    enum activity activity = activity_after(event);
    if (event->kind == TIMELINE_GO_CREATE) {
        create(ids, g, event);
    } else if (activity == ACTIVITY_RUNNING || activity == ACTIVITY_INTERRUPTED) {
        /* Only a running goroutine can show a handler's calls. */
        id_map_run(ids, g, event->thread, event->time);
        if (event->kind == TIMELINE_GO_START)
            label_link(ids, g, event);
    } else if (activity == ACTIVITY_RUNNABLE) {
        make_runnable(ids, g, event, id_map_string(ids, event->name));
    } else if (activity == ACTIVITY_SYSCALL) {
        begin_syscall(ids, g, event->thread, event);
    } else if (activity == ACTIVITY_WAITING) {
        leave(ids, g, event, GO_EVENT_BLOCK, id_map_string(ids, event->name));
    } else if (activity == ACTIVITY_NONE) {
        leave(ids, g, event, GO_EVENT_DESTROY, 0);
    } else if (g->goroutine.thread) {
        leave(ids, g, event, GO_EVENT_BLOCK,
              go_wire_string(ids->scheduler.wire, "gap in the recording"));
    }
}

/* For a thread that is shown as a goroutine. */
static void put_thread_state(struct id_map *ids, struct track_goroutine *g,
                             const struct timeline_event *event)
{
    struct go_wire *wire = ids->scheduler.wire;
    /* A system call covers the sleeps within it. */
    if (g->goroutine.status == GO_STATUS_SYSCALL && event->detail != THREAD_EXITED)
        return;
    if (event->detail == THREAD_RUNNING)
        id_map_run(ids, g, event->track, event->time);
    else if (event->detail == THREAD_SLEEPING)
        leave(ids, g, event, GO_EVENT_BLOCK, go_wire_string(wire, "sleep"));
    else if (event->detail == THREAD_EXITED)
        leave(ids, g, event, GO_EVENT_DESTROY, 0);
    else
        make_runnable(ids, g, event, go_wire_string(wire, "preempted"));
}

static void put_region(struct id_map *ids, struct track_goroutine *g, uint64_t time,
                       enum go_event kind, struct go_region region, uint64_t stack)
{
    id_map_annotate(ids, g, time, (struct go_record){kind, {region.task, region.name, stack}});
}

static void begin_region(struct id_map *ids, struct track_goroutine *g,
                         const struct timeline_event *event, struct go_region region)
{
    vector_push(&g->regions, region);
    put_region(ids, g, event->time, GO_EVENT_REGION_BEGIN, region, id_map_stack(ids, event->stack));
}

/* Calls and a program's own regions need not nest in one another, but the format's regions must:
 * those inside the one that ends are cut in two. */
static void end_region(struct id_map *ids, struct track_goroutine *g, uint64_t time, uint64_t depth)
{
    struct go_region *regions = g->regions.items;
    size_t found = g->regions.count;
    while (found && !regions[found - 1].depth != !depth)
        found--;
    if (!found-- || regions[found].depth != depth)
        return;
    for (size_t i = g->regions.count; i-- > found;)
        put_region(ids, g, time, GO_EVENT_REGION_END, regions[i], 0);
    vector_remove(&g->regions, found);
    for (size_t i = found; i < g->regions.count; i++)
        put_region(ids, g, time, GO_EVENT_REGION_BEGIN, regions[i], 0);
}

static void put_frame(struct go_trace *trace, struct track_goroutine *g,
                      const struct timeline_event *event)
{
    struct id_map *ids = &trace->ids;
    if (event->kind == TIMELINE_LEAVE) {
        if (g->depth)
            end_region(ids, g, event->time, g->depth--);
        return;
    }
    g->depth++;
    if (!pattern_matches(trace->regions, event->name))
        return;
    vector_cover(&trace->function_names, event->name);
    uint64_t *name = &trace->function_names.items[event->name];
    if (!*name)
        *name = go_wire_string(ids->scheduler.wire,
                               functions_get(trace->regions->functions, event->name)->name);
    uint64_t task = g->regions.count ? vector_last(&g->regions)->task : 0;
    begin_region(ids, g, event, (struct go_region){task, *name, g->depth});
    trace->region_count++;
}

/* The goroutine in whose name to write an event that belongs to none. May be NULL. */
static struct track_goroutine *agent(const struct id_map *ids, uint32_t track, uint32_t thread)
{
    struct track_goroutine *g = id_map_goroutine(ids, track);
    return g && go_can_annotate(&g->goroutine) ? g : goroutine_on(ids, thread);
}

static void put_gc_cycle(struct go_trace *trace, const struct timeline_event *event)
{
    struct id_map *ids = &trace->ids;
    bool begins = event->kind == TIMELINE_RANGE_BEGIN;
    if (begins ? trace->open_cycles++ > 0 : !trace->open_cycles || --trace->open_cycles > 0)
        return;
    /* Go's reader accepts any sequence number on the first GC event that it meets, so these must be
     * in time order. */
    struct track_goroutine *g = id_map_narrate(
        ids, agent(ids, event->other, event->thread), GREATER(event->time, trace->gc_time),
        (struct go_record){begins ? GO_EVENT_GC_BEGIN : GO_EVENT_GC_END,
                           {++trace->gc_sequence, id_map_stack(ids, event->stack)}});
    trace->gc_time = g->goroutine.time + 1;
}

static void put_pause(struct go_trace *trace, const struct timeline_event *event)
{
    struct id_map *ids = &trace->ids;
    struct track_goroutine *g = map_get_pointer(&trace->pauses, event->track, 0);
    if (g && g->stops_world) {
        struct go_record end = {GO_EVENT_STW_END, {g->pause_kind}};
        if (g->track)
            id_map_annotate(ids, g, event->time, end);
        else
            id_map_narrate(ids, NULL, event->time, end);
        g->stops_world = false;
    }
    map_set(&trace->pauses, event->track, 0, 0);
    g = agent(ids, event->other, event->thread);
    if (event->kind == TIMELINE_RANGE_END || ids->goroutines[0].stops_world ||
        (g && g->stops_world))
        return;
    uint64_t kind = id_map_string(ids, event->name);
    g = id_map_narrate(
        ids, g, event->time,
        (struct go_record){GO_EVENT_STW_BEGIN, {kind, id_map_stack(ids, event->stack)}});
    g->stops_world = true;
    g->pause_kind = kind;
    map_set_pointer(&trace->pauses, event->track, 0, g);
}

static void put_task(struct go_trace *trace, const struct timeline_event *event)
{
    struct id_map *ids = &trace->ids;
    uint64_t stack = id_map_stack(ids, event->stack);
    struct go_record record = {GO_EVENT_TASK_END, {event->value, stack}};
    if (event->kind == TIMELINE_RANGE_BEGIN) {
        if (!event->value || map_get(&trace->tasks, event->value, 0))
            return;
        map_set(&trace->tasks, event->value, 0, true);
        record = (struct go_record){GO_EVENT_TASK_BEGIN,
                                    {event->value, 0, id_map_string(ids, event->name), stack}};
    }
    id_map_narrate(ids, agent(ids, event->other, event->thread), event->time, record);
}

static void put_actor_range(struct id_map *ids, struct track_goroutine *g,
                            const struct timeline_event *event)
{
    bool begins = event->kind == TIMELINE_RANGE_BEGIN;
    if (event->detail == RANGE_REGION && begins) {
        begin_region(ids, g, event,
                     (struct go_region){event->value, id_map_string(ids, event->name), 0});
    } else if (event->detail == RANGE_REGION) {
        end_region(ids, g, event->time, 0);
    } else if (event->detail == RANGE_SYSCALL && begins) {
        begin_syscall(ids, g, event->track, event);
    } else if (event->detail == RANGE_SYSCALL && g->goroutine.thread) {
        id_map_run(ids, g, event->track, event->time);
    } else if (event->detail == RANGE_LABELS) {
        struct buffer text = {0};
        name_append_labels(&text, ids->settings->timeline, labels_after(event));
        id_map_annotate(ids, g, event->time,
                        id_map_log(ids, "backtrail.labels", buffer_string(&text)));
        buffer_free(&text);
    } else if (event->detail == RANGE_ASSIST && g->assists != begins) {
        g->assists = begins;
        id_map_annotate(ids, g, event->time,
                        (struct go_record){begins ? GO_EVENT_ASSIST_BEGIN : GO_EVENT_ASSIST_END,
                                           {id_map_stack(ids, event->stack)}});
    }
}

static void put_range(struct go_trace *trace, struct track_goroutine *g,
                      const struct timeline_event *event)
{
    if (event->detail == RANGE_GC)
        put_gc_cycle(trace, event);
    else if (event->detail == RANGE_STOP_THE_WORLD)
        put_pause(trace, event);
    else if (event->detail == RANGE_TASK)
        put_task(trace, event);
    else if (g)
        put_actor_range(&trace->ids, g, event);
}

static void put_gap(struct id_map *ids, const struct timeline_event *event)
{
    struct buffer text = {0};
    name_append_gap(&text, ids->settings->timeline, event->detail, event->name);
    id_map_narrate(ids, agent(ids, event->track, event->thread), event->time,
                   id_map_log(ids, "backtrail.gap", buffer_string(&text)));
    buffer_free(&text);
}

static void put_note(struct id_map *ids, const struct timeline_event *event)
{
    struct go_record log = {GO_EVENT_LOG, {event->value, id_map_string(ids, event->name)}};
    log.arguments[2] = id_map_string(ids, event->other);
    log.arguments[3] = id_map_stack(ids, event->stack);
    id_map_narrate(ids, agent(ids, event->track, event->thread), event->time, log);
}

/* The format has counters for the heap alone. */
static void put_counter(struct id_map *ids, const struct timeline_event *event)
{
    const char *name = string_table_text(&ids->settings->timeline->strings, event->name);
    struct track_goroutine *g = goroutine_on(ids, event->thread);
    if (strcasestr(name, "heap") && g && go_can_annotate(&g->goroutine))
        go_annotate(
            &ids->scheduler, &g->goroutine, event->time,
            (struct go_record){strcasestr(name, "goal") ? GO_EVENT_HEAP_GOAL : GO_EVENT_HEAP_ALLOC,
                               {event->value}});
}

static void put_event(struct go_trace *trace, const struct timeline_event *event)
{
    struct id_map *ids = &trace->ids;
    struct track_goroutine *g = id_map_goroutine(ids, event->track);
    if (event->kind == TIMELINE_GAP)
        put_gap(ids, event);
    else if (!ids->settings->plan->selected[event->track])
        return;
    else if (event->kind <= TIMELINE_LEAVE && g)
        put_frame(trace, g, event);
    else if (is_goroutine_state(event) && g)
        put_goroutine_state(ids, g, event);
    else if (event->kind == TIMELINE_THREAD_STATE && g)
        put_thread_state(ids, g, event);
    else if (event->kind == TIMELINE_PROC_START)
        go_start_proc(&ids->scheduler, &ids->threads[event->track], event->time, event->value);
    else if (event->kind == TIMELINE_PROC_STOP)
        go_stop_proc(&ids->scheduler, &ids->threads[event->track], event->time);
    else if (event->kind == TIMELINE_RANGE_BEGIN || event->kind == TIMELINE_RANGE_END)
        put_range(trace, g, event);
    else if (event->kind == TIMELINE_NOTE)
        put_note(ids, event);
    else if (event->kind == TIMELINE_COUNTER)
        put_counter(ids, event);
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct go_trace *trace = (struct go_trace *)sink;
    struct go_wire *wire = trace->ids.scheduler.wire;
    uint64_t limit = trace->ids.settings->generation_events;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind <= TIMELINE_LEAVE && !trace->regions)
            continue;
        if (go_wire_event_count(wire) >= (limit ? limit : GENERATION_EVENTS)) {
            if (go_wire_generation(wire) == 1)
                id_map_introduce_the_rest(&trace->ids);
            go_wire_next_generation(wire);
        }
        put_event(trace, event);
    }
}

/* A trace lasts until its last event, and what still runs must be seen to run until then. */
static void mark_end(struct id_map *ids)
{
    struct track_goroutine *running = NULL;
    for (size_t i = 1; i < ids->settings->timeline->tracks.count && !running; i++)
        if (go_can_annotate(&ids->goroutines[i].goroutine) && !ids->goroutines[i].pending.count)
            running = &ids->goroutines[i];
    if (running || !ids->has_logged_caveats)
        id_map_narrate(ids, running, ids->settings->plan->until,
                       id_map_log(ids, "backtrail.end", "the recording ends"));
}

static bool finish(struct exporter *exporter, struct buffer *summary, struct error *error)
{
    struct go_trace *trace = (struct go_trace *)exporter;
    mark_end(&trace->ids);
    buffer_text(summary, counted(trace->ids.goroutine_count, "goroutine").text);
    if (trace->regions)
        buffer_printf(summary, ", %s", counted(trace->region_count, "region").text);
    bool is_whole = id_map_close(&trace->ids, error);
    vector_free(&trace->function_names);
    map_free(&trace->pauses);
    map_free(&trace->tasks);
    free(trace);
    return is_whole;
}

struct exporter *go_trace_exporter(const struct export_settings *settings, struct stream *stream)
{
    struct go_trace *trace = xcalloc(1, sizeof *trace);
    trace->exporter = (struct exporter){{take_events}, finish};
    trace->regions = settings->regions;
    id_map_init(&trace->ids, settings, stream);
    return &trace->exporter;
}
