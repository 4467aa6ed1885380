/* Turns timeline events into those of a Go execution trace. */
#include "base/memory.h"
#include "export/gotrace/cast.h"
#include "export/names.h"
#include "export/pattern.h"

enum {
    /* Go's reader holds a whole generation in memory. */
    GENERATION_EVENTS = 500000
};

struct go_trace {
    struct exporter exporter;
    struct go_cast cast;
    struct pattern *regions; /* or NULL */
    VECTOR(uint64_t) function_names;
    uint64_t region_count;
    uint64_t open_cycles, gc_sequence, gc_time; /* the processes of a trace share one GC */
    struct map pauses;                          /* who stopped the world, by the runtime's track */
    struct map tasks;                           /* those begun */
};

static struct go_actor *actor_on(const struct go_cast *cast, uint32_t thread)
{
    return thread ? (struct go_actor *)cast->threads[thread].goroutine : NULL;
}

/* The thread on which `other` wakes or creates a goroutine. The trace credits whoever runs there.
 */
static struct go_thread *acting_thread(struct go_cast *cast, const struct timeline_event *event)
{
    struct go_actor *actor = go_cast_actor(cast, event->other);
    if (actor && actor->goroutine.thread)
        return actor->goroutine.thread;
    return &cast->threads[actor_on(cast, event->thread) ? 0 : event->thread];
}

static void create(struct go_cast *cast, struct go_actor *actor, const struct timeline_event *event)
{
    if (actor->goroutine.status)
        return;
    struct go_thread *thread = acting_thread(cast, event);
    if (thread->goroutine && thread->goroutine->status != GO_STATUS_RUNNING)
        thread = &cast->threads[0];
    go_cast_create(cast, actor, thread, event->time, event->stack);
}

/* Only a running goroutine can give a reason and a stack, so one that is not runs for no time. */
static void leave(struct go_cast *cast, struct go_actor *actor, const struct timeline_event *event,
                  enum go_event kind, uint64_t reason)
{
    uint64_t stack = go_cast_stack(cast, event->stack);
    if (!stack && !actor->has_run)
        stack = go_cast_own_stack(cast, actor);
    go_cast_run(cast, actor, 0, event->time);
    go_leave(&cast->scheduler, &actor->goroutine, event->time,
             (struct go_record){kind, {reason, stack}});
}

static void make_runnable(struct go_cast *cast, struct go_actor *actor,
                          const struct timeline_event *event, uint64_t reason)
{
    struct go_goroutine *goroutine = &actor->goroutine;
    go_cast_introduce(cast, actor, event->time, GO_STATUS_RUNNABLE);
    if (goroutine->status == GO_STATUS_SYSCALL)
        go_end_blocked_syscall(&cast->scheduler, goroutine, event->time);
    else if (goroutine->status == GO_STATUS_RUNNING)
        leave(cast, actor, event, GO_EVENT_STOP, reason);
    else
        go_unblock(&cast->scheduler, goroutine, acting_thread(cast, event), event->time,
                   go_cast_stack(cast, event->stack));
}

static void begin_syscall(struct go_cast *cast, struct go_actor *actor, uint32_t thread,
                          const struct timeline_event *event)
{
    go_cast_run(cast, actor, thread, event->time);
    go_begin_syscall(&cast->scheduler, &actor->goroutine, event->time,
                     go_cast_stack(cast, event->stack));
}

/* A link is as certain as the last log says. Go's viewer shows a label in the slice's name. */
static void label_link(struct go_cast *cast, struct go_actor *actor,
                       const struct timeline_event *event)
{
    uint64_t certainty = cast->certainties[event->certainty];
    if (event->certainty != actor->link)
        go_cast_annotate(cast, actor, event->time,
                         (struct go_record){GO_EVENT_LOG, {0, cast->link_key, certainty}});
    if (event->certainty == CERTAINTY_GUESSED)
        go_cast_annotate(cast, actor, event->time, (struct go_record){GO_EVENT_LABEL, {certainty}});
    actor->link = event->certainty;
}

static void put_goroutine_state(struct go_cast *cast, struct go_actor *actor,
                                const struct timeline_event *event)
{
    enum activity activity = activity_after(event);
    if (event->kind == TIMELINE_GO_CREATE) {
        create(cast, actor, event);
    } else if (activity == ACTIVITY_RUNNING || activity == ACTIVITY_INTERRUPTED) {
        /* Only a running goroutine can show a handler's calls. */
        go_cast_run(cast, actor, event->thread, event->time);
        if (event->kind == TIMELINE_GO_START)
            label_link(cast, actor, event);
    } else if (activity == ACTIVITY_RUNNABLE) {
        make_runnable(cast, actor, event, go_cast_string(cast, event->name));
    } else if (activity == ACTIVITY_SYSCALL) {
        begin_syscall(cast, actor, event->thread, event);
    } else if (activity == ACTIVITY_WAITING) {
        leave(cast, actor, event, GO_EVENT_BLOCK, go_cast_string(cast, event->name));
    } else if (activity == ACTIVITY_NONE) {
        leave(cast, actor, event, GO_EVENT_DESTROY, 0);
    } else if (actor->goroutine.thread) {
        leave(cast, actor, event, GO_EVENT_BLOCK,
              go_wire_string(cast->scheduler.wire, "gap in the recording"));
    }
}

/* For a thread that is shown as a goroutine. */
static void put_thread_state(struct go_cast *cast, struct go_actor *actor,
                             const struct timeline_event *event)
{
    struct go_wire *wire = cast->scheduler.wire;
    /* A system call covers the sleeps within it. */
    if (actor->goroutine.status == GO_STATUS_SYSCALL && event->detail != THREAD_EXITED)
        return;
    if (event->detail == THREAD_RUNNING)
        go_cast_run(cast, actor, event->track, event->time);
    else if (event->detail == THREAD_SLEEPING)
        leave(cast, actor, event, GO_EVENT_BLOCK, go_wire_string(wire, "sleep"));
    else if (event->detail == THREAD_EXITED)
        leave(cast, actor, event, GO_EVENT_DESTROY, 0);
    else
        make_runnable(cast, actor, event, go_wire_string(wire, "preempted"));
}

static void put_region(struct go_cast *cast, struct go_actor *actor, uint64_t time,
                       enum go_event kind, struct go_region region, uint64_t stack)
{
    go_cast_annotate(cast, actor, time,
                     (struct go_record){kind, {region.task, region.name, stack}});
}

static void begin_region(struct go_cast *cast, struct go_actor *actor,
                         const struct timeline_event *event, struct go_region region)
{
    vector_push(&actor->regions, region);
    put_region(cast, actor, event->time, GO_EVENT_REGION_BEGIN, region,
               go_cast_stack(cast, event->stack));
}

/* Calls and a program's own regions need not nest in one another, but the format's regions must:
 * those inside the one that ends are cut in two. */
static void end_region(struct go_cast *cast, struct go_actor *actor, uint64_t time, uint64_t depth)
{
    struct go_region *regions = actor->regions.items;
    size_t found = actor->regions.count;
    while (found && !regions[found - 1].depth != !depth)
        found--;
    if (!found-- || regions[found].depth != depth)
        return;
    for (size_t i = actor->regions.count; i-- > found;)
        put_region(cast, actor, time, GO_EVENT_REGION_END, regions[i], 0);
    vector_remove(&actor->regions, found);
    for (size_t i = found; i < actor->regions.count; i++)
        put_region(cast, actor, time, GO_EVENT_REGION_BEGIN, regions[i], 0);
}

static void put_frame(struct go_trace *trace, struct go_actor *actor,
                      const struct timeline_event *event)
{
    struct go_cast *cast = &trace->cast;
    if (event->kind == TIMELINE_LEAVE) {
        if (actor->depth)
            end_region(cast, actor, event->time, actor->depth--);
        return;
    }
    actor->depth++;
    if (!pattern_matches(trace->regions, event->name))
        return;
    vector_cover(&trace->function_names, event->name);
    uint64_t *name = &trace->function_names.items[event->name];
    if (!*name)
        *name = go_wire_string(cast->scheduler.wire,
                               functions_get(trace->regions->functions, event->name)->name);
    uint64_t task = actor->regions.count ? vector_last(&actor->regions)->task : 0;
    begin_region(cast, actor, event, (struct go_region){task, *name, actor->depth});
    trace->region_count++;
}

/* Who does something that concerns no one goroutine. May be NULL. */
static struct go_actor *agent(const struct go_cast *cast, uint32_t track, uint32_t thread)
{
    struct go_actor *actor = go_cast_actor(cast, track);
    return actor && go_can_annotate(&actor->goroutine) ? actor : actor_on(cast, thread);
}

static void put_gc_cycle(struct go_trace *trace, const struct timeline_event *event)
{
    struct go_cast *cast = &trace->cast;
    bool begins = event->kind == TIMELINE_RANGE_BEGIN;
    if (begins ? trace->open_cycles++ > 0 : !trace->open_cycles || --trace->open_cycles > 0)
        return;
    /* The reader takes the first GC event that it meets on trust, so time must order them. */
    struct go_actor *actor = go_cast_narrate(
        cast, agent(cast, event->other, event->thread), GREATER(event->time, trace->gc_time),
        (struct go_record){begins ? GO_EVENT_GC_BEGIN : GO_EVENT_GC_END,
                           {++trace->gc_sequence, go_cast_stack(cast, event->stack)}});
    trace->gc_time = actor->goroutine.time + 1;
}

static void put_pause(struct go_trace *trace, const struct timeline_event *event)
{
    struct go_cast *cast = &trace->cast;
    struct go_actor *actor = map_get_pointer(&trace->pauses, event->track, 0);
    if (actor && actor->stops_world) {
        struct go_record end = {GO_EVENT_STW_END, {actor->pause_kind}};
        if (actor->track)
            go_cast_annotate(cast, actor, event->time, end);
        else
            go_cast_narrate(cast, NULL, event->time, end);
        actor->stops_world = false;
    }
    map_set(&trace->pauses, event->track, 0, 0);
    actor = agent(cast, event->other, event->thread);
    if (event->kind == TIMELINE_RANGE_END || cast->actors[0].stops_world ||
        (actor && actor->stops_world))
        return;
    uint64_t kind = go_cast_string(cast, event->name);
    actor = go_cast_narrate(
        cast, actor, event->time,
        (struct go_record){GO_EVENT_STW_BEGIN, {kind, go_cast_stack(cast, event->stack)}});
    actor->stops_world = true;
    actor->pause_kind = kind;
    map_set_pointer(&trace->pauses, event->track, 0, actor);
}

static void put_task(struct go_trace *trace, const struct timeline_event *event)
{
    struct go_cast *cast = &trace->cast;
    uint64_t stack = go_cast_stack(cast, event->stack);
    struct go_record record = {GO_EVENT_TASK_END, {event->value, stack}};
    if (event->kind == TIMELINE_RANGE_BEGIN) {
        if (!event->value || map_get(&trace->tasks, event->value, 0))
            return;
        map_set(&trace->tasks, event->value, 0, true);
        record = (struct go_record){GO_EVENT_TASK_BEGIN,
                                    {event->value, 0, go_cast_string(cast, event->name), stack}};
    }
    go_cast_narrate(cast, agent(cast, event->other, event->thread), event->time, record);
}

static void put_actor_range(struct go_cast *cast, struct go_actor *actor,
                            const struct timeline_event *event)
{
    bool begins = event->kind == TIMELINE_RANGE_BEGIN;
    if (event->detail == RANGE_REGION && begins) {
        begin_region(cast, actor, event,
                     (struct go_region){event->value, go_cast_string(cast, event->name), 0});
    } else if (event->detail == RANGE_REGION) {
        end_region(cast, actor, event->time, 0);
    } else if (event->detail == RANGE_SYSCALL && begins) {
        begin_syscall(cast, actor, event->track, event);
    } else if (event->detail == RANGE_SYSCALL && actor->goroutine.thread) {
        go_cast_run(cast, actor, event->track, event->time);
    } else if (event->detail == RANGE_ASSIST && actor->assists != begins) {
        actor->assists = begins;
        go_cast_annotate(cast, actor, event->time,
                         (struct go_record){begins ? GO_EVENT_ASSIST_BEGIN : GO_EVENT_ASSIST_END,
                                            {go_cast_stack(cast, event->stack)}});
    }
}

static void put_range(struct go_trace *trace, struct go_actor *actor,
                      const struct timeline_event *event)
{
    if (event->detail == RANGE_GC)
        put_gc_cycle(trace, event);
    else if (event->detail == RANGE_STOP_THE_WORLD)
        put_pause(trace, event);
    else if (event->detail == RANGE_TASK)
        put_task(trace, event);
    else if (actor)
        put_actor_range(&trace->cast, actor, event);
}

static void put_gap(struct go_cast *cast, const struct timeline_event *event)
{
    struct buffer text = {0};
    name_append_gap(&text, cast->settings->timeline, event->detail, event->name);
    go_cast_narrate(cast, agent(cast, event->track, event->thread), event->time,
                    go_cast_log(cast, "backtrail.gap", buffer_string(&text)));
    buffer_free(&text);
}

static void put_note(struct go_cast *cast, const struct timeline_event *event)
{
    struct go_record log = {GO_EVENT_LOG, {event->value, go_cast_string(cast, event->name)}};
    log.arguments[2] = go_cast_string(cast, event->other);
    log.arguments[3] = go_cast_stack(cast, event->stack);
    go_cast_narrate(cast, agent(cast, event->track, event->thread), event->time, log);
}

/* The format has counters for the heap alone. */
static void put_counter(struct go_cast *cast, const struct timeline_event *event)
{
    const char *name = string_table_text(&cast->settings->timeline->strings, event->name);
    struct go_actor *actor = actor_on(cast, event->thread);
    if (strcasestr(name, "heap") && actor && go_can_annotate(&actor->goroutine))
        go_annotate(
            &cast->scheduler, &actor->goroutine, event->time,
            (struct go_record){strcasestr(name, "goal") ? GO_EVENT_HEAP_GOAL : GO_EVENT_HEAP_ALLOC,
                               {event->value}});
}

static void put_event(struct go_trace *trace, const struct timeline_event *event)
{
    struct go_cast *cast = &trace->cast;
    struct go_actor *actor = go_cast_actor(cast, event->track);
    if (event->kind == TIMELINE_GAP)
        put_gap(cast, event);
    else if (!cast->settings->timeline->tracks.items[event->track].selected)
        return;
    else if (event->kind <= TIMELINE_LEAVE && actor)
        put_frame(trace, actor, event);
    else if (is_goroutine_state(event) && actor)
        put_goroutine_state(cast, actor, event);
    else if (event->kind == TIMELINE_THREAD_STATE && actor)
        put_thread_state(cast, actor, event);
    else if (event->kind == TIMELINE_PROC_START)
        go_start_proc(&cast->scheduler, &cast->threads[event->track], event->time, event->value);
    else if (event->kind == TIMELINE_PROC_STOP)
        go_stop_proc(&cast->scheduler, &cast->threads[event->track], event->time);
    else if (event->kind == TIMELINE_RANGE_BEGIN || event->kind == TIMELINE_RANGE_END)
        put_range(trace, actor, event);
    else if (event->kind == TIMELINE_NOTE)
        put_note(cast, event);
    else if (event->kind == TIMELINE_COUNTER)
        put_counter(cast, event);
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct go_trace *trace = (struct go_trace *)sink;
    struct go_wire *wire = trace->cast.scheduler.wire;
    uint64_t limit = trace->cast.settings->generation_events;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind <= TIMELINE_LEAVE && !trace->regions)
            continue;
        if (go_wire_event_count(wire) >= (limit ? limit : GENERATION_EVENTS)) {
            if (go_wire_generation(wire) == 1)
                go_cast_introduce_the_rest(&trace->cast);
            go_wire_next_generation(wire);
        }
        put_event(trace, event);
    }
}

/* A trace lasts until its last event, and what still runs must be seen to run until then. */
static void mark_end(struct go_cast *cast)
{
    struct go_actor *running = NULL;
    for (size_t i = 1; i < cast->settings->timeline->tracks.count && !running; i++)
        if (go_can_annotate(&cast->actors[i].goroutine) && !cast->actors[i].pending.count)
            running = &cast->actors[i];
    if (running || !cast->has_logged_caveats)
        go_cast_narrate(cast, running, cast->settings->plan->until,
                        go_cast_log(cast, "backtrail.end", "the recording ends"));
}

static bool finish(struct exporter *exporter, struct buffer *summary, struct error *error)
{
    struct go_trace *trace = (struct go_trace *)exporter;
    mark_end(&trace->cast);
    buffer_text(summary, counted(trace->cast.goroutine_count, "goroutine").text);
    if (trace->regions)
        buffer_printf(summary, ", %s", counted(trace->region_count, "region").text);
    bool is_whole = go_cast_close(&trace->cast, error);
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
    go_cast_init(&trace->cast, settings, stream);
    return &trace->exporter;
}
