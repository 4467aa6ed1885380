#include "export/gotrace/cast.h"

#include "base/memory.h"
#include "export/names.h"

static const char threads_caveat[] = "a process with no goroutines has each thread shown as one";
static const char renumbered_caveat[] =
    "goroutines whose ids collide are renumbered; each one's backtrail.track log has its own id";

static bool is_thread(const struct track *track)
{
    return track->kind == TRACK_THREAD || track->kind == TRACK_CORE;
}

/* An actor keeps its track's id unless an earlier one has it. */
static void assign_ids(struct go_cast *cast, const struct timeline *timeline)
{
    const struct track *tracks = timeline->tracks.items;
    struct map go_processes = {0}, taken = {0};
    cast->next_id = 1;
    for (size_t i = 1; i < timeline->tracks.count; i++)
        if (track_is_scheduled(&tracks[i]))
            map_set(&go_processes, (uint32_t)tracks[i].pid, 0, true);
    VECTOR(struct go_actor *) unnumbered = {0};
    for (size_t i = 1; i < timeline->tracks.count; i++) {
        bool stands_in =
            is_thread(&tracks[i]) && !map_get(&go_processes, (uint32_t)tracks[i].pid, 0);
        if (!tracks[i].selected || !(stands_in || track_is_scheduled(&tracks[i])))
            continue;
        cast->shows_threads |= stands_in;
        uint64_t id = tracks[i].id;
        if (!id || id > INT64_MAX / 2 || map_get(&taken, id, 0)) {
            cast->has_renumbered |= tracks[i].kind == TRACK_GOROUTINE;
            vector_push(&unnumbered, &cast->actors[i]);
            continue;
        }
        map_set(&taken, id, 0, true);
        cast->actors[i].goroutine.id = id;
        cast->next_id = GREATER(cast->next_id, id + 1);
    }
    vector_push(&unnumbered, &cast->actors[0]);
    VECTOR_EACH (actor, &unnumbered)
        (*actor)->goroutine.id = cast->next_id++;
    vector_free(&unnumbered);
    map_free(&go_processes);
    map_free(&taken);
}

void go_cast_init(struct go_cast *cast, const struct export_settings *settings,
                  struct stream *stream)
{
    const struct timeline *timeline = settings->timeline;
    struct go_wire *wire = go_wire_new(stream);
    *cast = (struct go_cast){
        .settings = settings,
        .scheduler = {.wire = wire, .start = settings->plan->from},
        .actors = xcalloc(timeline->tracks.count, sizeof *cast->actors),
        .threads = xcalloc(timeline->tracks.count, sizeof *cast->threads),
    };
    uint64_t *spare_id = &cast->threads[0].batch.thread;
    for (uint32_t i = 1; i < timeline->tracks.count; i++) {
        const struct track *track = &timeline->tracks.items[i];
        cast->actors[i].track = i;
        cast->threads[i].batch.thread = track->id;
        if (is_thread(track))
            *spare_id = GREATER(*spare_id, track->id + 1);
    }
    assign_ids(cast, timeline);
    cast->link_key = go_wire_string(wire, "backtrail.link");
    cast->identity_key = go_wire_string(wire, "backtrail.identity");
    for (size_t i = 0; i < COUNT_OF(cast->certainties); i++)
        cast->certainties[i] = go_wire_string(wire, certainty_name(i));
}

uint64_t go_cast_string(struct go_cast *cast, uint32_t string)
{
    vector_cover(&cast->strings, string);
    uint64_t *id = &cast->strings.items[string];
    if (string && !*id)
        *id = go_wire_string(cast->scheduler.wire,
                             string_table_text(&cast->settings->timeline->strings, string));
    return *id;
}

uint64_t go_cast_stack(struct go_cast *cast, uint32_t stack)
{
    vector_cover(&cast->stacks, stack);
    uint64_t *id = &cast->stacks.items[stack];
    if (stack && !*id) {
        struct source_frame frames[GO_TRACE_MAX_FRAMES];
        size_t count = stack_frames(cast->settings->timeline, stack, frames, COUNT_OF(frames));
        *id = go_wire_stack(cast->scheduler.wire, frames, count);
    }
    return *id;
}

uint64_t go_cast_own_stack(struct go_cast *cast, const struct go_actor *actor)
{
    const struct timeline *timeline = cast->settings->timeline;
    const struct track *track = &timeline->tracks.items[actor->track];
    struct buffer name = {0};
    if (!actor->track)
        buffer_text(&name, "backtrail.narrator");
    else if (track->kind == TRACK_GOROUTINE)
        buffer_text(&name, string_table_text(&timeline->strings, track->name));
    else
        name_append_track_id(&name, timeline, actor->track);
    struct source_frame frame = {buffer_string(&name), "", 0, false};
    uint64_t stack = go_wire_stack(cast->scheduler.wire, &frame, name.size > 0);
    buffer_free(&name);
    return stack;
}

void go_cast_create(struct go_cast *cast, struct go_actor *actor, struct go_thread *thread,
                    uint64_t time, uint32_t stack)
{
    /* Nothing would order an id's second life after its first. */
    if (actor->has_run) {
        actor->goroutine = (struct go_goroutine){.id = cast->next_id++};
        actor->has_run = actor->assists = actor->stops_world = false;
        actor->link = CERTAINTY_EXACT;
        actor->regions.count = actor->pending.count = 0;
    }
    uint64_t own_stack = go_cast_own_stack(cast, actor);
    go_create(&cast->scheduler, &actor->goroutine, thread, time, own_stack,
              go_cast_stack(cast, stack));
    cast->goroutine_count++;
}

void go_cast_introduce(struct go_cast *cast, struct go_actor *actor, uint64_t time,
                       enum go_status status)
{
    if (actor->goroutine.status)
        return;
    const struct track *track = &cast->settings->timeline->tracks.items[actor->track];
    if (actor->track && track->kind == TRACK_GOROUTINE && !actor->has_run &&
        go_wire_generation(cast->scheduler.wire) == 1) {
        go_declare(&cast->scheduler, &actor->goroutine,
                   time > cast->scheduler.start ? GO_STATUS_WAITING : status);
        cast->goroutine_count++;
    } else {
        go_cast_create(cast, actor, &cast->threads[0], time, 0);
    }
}

void go_cast_introduce_the_rest(struct go_cast *cast)
{
    const struct timeline *timeline = cast->settings->timeline;
    for (uint32_t i = 1; i < timeline->tracks.count; i++) {
        struct go_actor *actor = go_cast_actor(cast, i);
        const struct track *track = &timeline->tracks.items[i];
        if (actor && track->kind == TRACK_GOROUTINE && track->preexisting && !actor->has_run)
            go_cast_introduce(cast, actor, cast->scheduler.start, GO_STATUS_WAITING);
    }
}

struct go_record go_cast_log(struct go_cast *cast, const char *key, const char *text)
{
    struct go_record log = {GO_EVENT_LOG, {0, go_wire_string(cast->scheduler.wire, key)}};
    log.arguments[2] = go_wire_string(cast->scheduler.wire, text);
    return log;
}

static void log_caveat(struct go_cast *cast, struct go_actor *actor, uint64_t time,
                       const char *caveat)
{
    go_annotate(&cast->scheduler, &actor->goroutine, time,
                go_cast_log(cast, "backtrail.caveat", caveat));
}

static void log_caveats(struct go_cast *cast, struct go_actor *actor, uint64_t time)
{
    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(cast->settings, i)); i++)
        log_caveat(cast, actor, time, caveat);
    if (cast->shows_threads) {
        log_caveat(cast, actor, time, threads_caveat);
        warnings_add(cast->settings->warnings,
                     "a .json or .pftrace file shows their calls; --regions '*' adds them here",
                     "in a Go trace, %s", threads_caveat);
    }
    if (cast->has_renumbered) {
        log_caveat(cast, actor, time, renumbered_caveat);
        warnings_add(cast->settings->warnings, "--pid picks one process", "in a Go trace, %s",
                     renumbered_caveat);
    }
    cast->has_logged_caveats = true;
}

static void log_identity(struct go_cast *cast, struct go_actor *actor, uint64_t time)
{
    const struct timeline *timeline = cast->settings->timeline;
    const struct track *track = &timeline->tracks.items[actor->track];
    if (!actor->track || !track_is_scheduled(track))
        return;
    go_annotate(&cast->scheduler, &actor->goroutine, time,
                (struct go_record){GO_EVENT_LOG,
                                   {0, cast->identity_key, cast->certainties[track->identity]}});
    if (track->id == actor->goroutine.id)
        return;
    struct buffer text = {0};
    name_append_track_id(&text, timeline, actor->track);
    buffer_printf(&text, " of process %d", track->pid);
    go_annotate(&cast->scheduler, &actor->goroutine, time,
                go_cast_log(cast, "backtrail.track", buffer_string(&text)));
    buffer_free(&text);
}

void go_cast_run(struct go_cast *cast, struct go_actor *actor, uint32_t thread, uint64_t time)
{
    struct go_goroutine *goroutine = &actor->goroutine;
    go_cast_introduce(cast, actor, time, GO_STATUS_RUNNABLE);
    go_run(&cast->scheduler, goroutine,
           !thread && goroutine->thread ? goroutine->thread : &cast->threads[thread], time);
    if (!cast->has_logged_caveats)
        log_caveats(cast, actor, time);
    if (!actor->has_run)
        log_identity(cast, actor, time);
    actor->has_run = true;
    VECTOR_EACH (record, &actor->pending)
        go_annotate(&cast->scheduler, goroutine, time, *record);
    actor->pending.count = 0;
}

void go_cast_annotate(struct go_cast *cast, struct go_actor *actor, uint64_t time,
                      struct go_record record)
{
    if (go_can_annotate(&actor->goroutine) && !actor->pending.count)
        go_annotate(&cast->scheduler, &actor->goroutine, time, record);
    else if (record.event == GO_EVENT_REGION_END && actor->pending.count &&
             vector_last(&actor->pending)->event == GO_EVENT_REGION_BEGIN)
        actor->pending.count--; /* all of it passed where a trace cannot have it */
    else
        vector_push(&actor->pending, record);
}

struct go_actor *go_cast_narrate(struct go_cast *cast, struct go_actor *actor, uint64_t time,
                                 struct go_record record)
{
    if (actor && go_can_annotate(&actor->goroutine) && !actor->pending.count) {
        go_annotate(&cast->scheduler, &actor->goroutine, time, record);
        return actor;
    }
    actor = &cast->actors[0];
    go_cast_run(cast, actor, 0, time);
    go_annotate(&cast->scheduler, &actor->goroutine, time, record);
    /* A pause is drawn only while the goroutine that makes it runs. */
    if (record.event != GO_EVENT_STW_BEGIN)
        go_leave(&cast->scheduler, &actor->goroutine, time,
                 (struct go_record){.event = GO_EVENT_BLOCK});
    return actor;
}

bool go_cast_close(struct go_cast *cast, struct error *error)
{
    bool is_whole = go_wire_close(cast->scheduler.wire, error);
    go_scheduler_free(&cast->scheduler);
    for (size_t i = 0; i < cast->settings->timeline->tracks.count; i++) {
        vector_free(&cast->actors[i].regions);
        vector_free(&cast->actors[i].pending);
    }
    free(cast->actors);
    free(cast->threads);
    vector_free(&cast->strings);
    vector_free(&cast->stacks);
    return is_whole;
}
