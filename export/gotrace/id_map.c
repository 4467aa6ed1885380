#include "export/gotrace/id_map.h"

#include "base/memory.h"
#include "export/gotrace/trim.h"
#include "export/names.h"

static const char threads_caveat[] = "a process with no goroutines has each thread shown as one";
static const char renumbered_caveat[] =
    "goroutines whose ids collide are renumbered; each one's backtrail.track log has its own id";

static bool is_thread(const struct track *track)
{
    return track->kind == TRACK_THREAD || track->kind == TRACK_CORE;
}

/* A goroutine keeps its track's id unless an earlier one has it. */
static void assign_ids(struct id_map *ids, const struct timeline *timeline)
{
    const struct track *tracks = timeline->tracks.items;
    struct map go_processes = {0}, taken = {0};
    ids->next_id = 1;
    for (size_t i = 1; i < timeline->tracks.count; i++)
        if (track_is_scheduled(&tracks[i]))
            map_set(&go_processes, (uint32_t)tracks[i].pid, 0, true);
    VECTOR(struct track_goroutine *) unnumbered = {0};
    for (size_t i = 1; i < timeline->tracks.count; i++) {
        bool stands_in =
            is_thread(&tracks[i]) && !map_get(&go_processes, (uint32_t)tracks[i].pid, 0);
        if (!ids->settings->plan->selected[i] || !(stands_in || track_is_scheduled(&tracks[i])))
            continue;
        ids->shows_threads |= stands_in;
        uint64_t id = tracks[i].id;
        if (!id || id > INT64_MAX / 2 || map_get(&taken, id, 0)) {
            ids->has_renumbered |= tracks[i].kind == TRACK_GOROUTINE;
            vector_push(&unnumbered, &ids->goroutines[i]);
            continue;
        }
        map_set(&taken, id, 0, true);
        ids->goroutines[i].goroutine.id = id;
        ids->next_id = GREATER(ids->next_id, id + 1);
    }
    vector_push(&unnumbered, &ids->goroutines[0]);
    VECTOR_EACH (g, &unnumbered)
        (*g)->goroutine.id = ids->next_id++;
    vector_free(&unnumbered);
    map_free(&go_processes);
    map_free(&taken);
}

void id_map_init(struct id_map *ids, const struct export_settings *settings, struct stream *stream)
{
    const struct timeline *timeline = settings->timeline;
    struct go_wire *wire = go_wire_new(stream);
    *ids = (struct id_map){
        .settings = settings,
        .scheduler = {.wire = wire, .start = settings->plan->from},
        .goroutines = xcalloc(timeline->tracks.count, sizeof *ids->goroutines),
        .threads = xcalloc(timeline->tracks.count, sizeof *ids->threads),
    };
    uint64_t *spare_id = &ids->threads[0].batch.thread;
    for (uint32_t i = 1; i < timeline->tracks.count; i++) {
        const struct track *track = &timeline->tracks.items[i];
        ids->goroutines[i].track = i;
        ids->threads[i].batch.thread = track->id;
        if (is_thread(track))
            *spare_id = GREATER(*spare_id, track->id + 1);
    }
    assign_ids(ids, timeline);
    ids->link_key = go_wire_string(wire, "backtrail.link");
    ids->identity_key = go_wire_string(wire, "backtrail.identity");
    for (size_t i = 0; i < COUNT_OF(ids->certainties); i++)
        ids->certainties[i] = go_wire_string(wire, certainty_name(i));
}

uint64_t id_map_string(struct id_map *ids, uint32_t string)
{
    vector_cover(&ids->strings, string);
    uint64_t *id = &ids->strings.items[string];
    if (string && !*id)
        *id = go_wire_string(ids->scheduler.wire,
                             string_table_text(&ids->settings->timeline->strings, string));
    return *id;
}

uint64_t id_map_stack(struct id_map *ids, uint32_t stack)
{
    vector_cover(&ids->stacks, stack);
    uint64_t *id = &ids->stacks.items[stack];
    if (stack && !*id) {
        struct source_frame frames[GO_TRACE_MAX_FRAMES];
        size_t count = stack_frames(ids->settings->timeline, stack, frames, COUNT_OF(frames));
        size_t trimmed = go_trace_frames_to_trim(frames, count);
        *id = go_wire_stack(ids->scheduler.wire, frames + trimmed, count - trimmed);
    }
    return *id;
}

uint64_t id_map_own_stack(struct id_map *ids, const struct track_goroutine *g)
{
    const struct timeline *timeline = ids->settings->timeline;
    const struct track *track = &timeline->tracks.items[g->track];
    struct buffer name = {0};
    if (!g->track)
        buffer_text(&name, "backtrail.narrator");
    else if (track->kind == TRACK_GOROUTINE)
        buffer_text(&name, string_table_text(&timeline->strings, track->name));
    else
        name_append_track_id(&name, timeline, g->track);
    struct source_frame frame = {buffer_string(&name), .file = ""};
    uint64_t stack = go_wire_stack(ids->scheduler.wire, &frame, name.size > 0);
    buffer_free(&name);
    return stack;
}

void id_map_create(struct id_map *ids, struct track_goroutine *g, struct go_thread *thread,
                   uint64_t time, uint32_t stack)
{
    /* An id is not used twice, because the format could not order the second goroutine after the
     * first. */
    if (g->has_run) {
        g->goroutine = (struct go_goroutine){.id = ids->next_id++};
        g->has_run = g->assists = g->stops_world = false;
        g->link = CERTAINTY_EXACT;
        g->regions.count = g->pending.count = 0;
    }
    uint64_t own_stack = id_map_own_stack(ids, g);
    go_create(&ids->scheduler, &g->goroutine, thread, time, own_stack, id_map_stack(ids, stack));
    ids->goroutine_count++;
}

void id_map_introduce(struct id_map *ids, struct track_goroutine *g, uint64_t time,
                      enum go_status status)
{
    if (g->goroutine.status)
        return;
    const struct track *track = &ids->settings->timeline->tracks.items[g->track];
    if (g->track && track->kind == TRACK_GOROUTINE && !g->has_run &&
        go_wire_generation(ids->scheduler.wire) == 1) {
        go_declare(&ids->scheduler, &g->goroutine,
                   time > ids->scheduler.start ? GO_STATUS_WAITING : status);
        ids->goroutine_count++;
    } else {
        id_map_create(ids, g, &ids->threads[0], time, 0);
    }
}

void id_map_introduce_the_rest(struct id_map *ids)
{
    const struct timeline *timeline = ids->settings->timeline;
    for (uint32_t i = 1; i < timeline->tracks.count; i++) {
        struct track_goroutine *g = id_map_goroutine(ids, i);
        const struct track *track = &timeline->tracks.items[i];
        if (g && track->kind == TRACK_GOROUTINE &&
            track_was_there_at(track, ids->settings->plan->from) && !g->has_run)
            id_map_introduce(ids, g, ids->scheduler.start, GO_STATUS_WAITING);
    }
}

struct go_record id_map_log(struct id_map *ids, const char *key, const char *text)
{
    struct go_record log = {GO_EVENT_LOG, {0, go_wire_string(ids->scheduler.wire, key)}};
    log.arguments[2] = go_wire_string(ids->scheduler.wire, text);
    return log;
}

static void log_caveat(struct id_map *ids, struct track_goroutine *g, uint64_t time,
                       const char *caveat)
{
    go_annotate(&ids->scheduler, &g->goroutine, time, id_map_log(ids, "backtrail.caveat", caveat));
}

static void log_caveats(struct id_map *ids, struct track_goroutine *g, uint64_t time)
{
    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(ids->settings, i)); i++)
        log_caveat(ids, g, time, caveat);
    if (ids->shows_threads) {
        log_caveat(ids, g, time, threads_caveat);
        warnings_add(ids->settings->warnings,
                     "a .json or .pftrace file shows their calls; --regions '*' adds them here",
                     "in a Go trace, %s", threads_caveat);
    }
    if (ids->has_renumbered) {
        log_caveat(ids, g, time, renumbered_caveat);
        warnings_add(ids->settings->warnings, "--pid picks one process", "in a Go trace, %s",
                     renumbered_caveat);
    }
    ids->has_logged_caveats = true;
}

static void log_identity(struct id_map *ids, struct track_goroutine *g, uint64_t time)
{
    const struct timeline *timeline = ids->settings->timeline;
    const struct track *track = &timeline->tracks.items[g->track];
    if (!g->track || !track_is_scheduled(track))
        return;
    go_annotate(&ids->scheduler, &g->goroutine, time,
                (struct go_record){GO_EVENT_LOG,
                                   {0, ids->identity_key, ids->certainties[track->identity]}});
    if (track->id == g->goroutine.id)
        return;
    struct buffer text = {0};
    name_append_track_id(&text, timeline, g->track);
    buffer_printf(&text, " of process %d", track->pid);
    go_annotate(&ids->scheduler, &g->goroutine, time,
                id_map_log(ids, "backtrail.track", buffer_string(&text)));
    buffer_free(&text);
}

void id_map_run(struct id_map *ids, struct track_goroutine *g, uint32_t thread, uint64_t time)
{
    struct go_goroutine *goroutine = &g->goroutine;
    id_map_introduce(ids, g, time, GO_STATUS_RUNNABLE);
    go_run(&ids->scheduler, goroutine,
           !thread && goroutine->thread ? goroutine->thread : &ids->threads[thread], time);
    if (!ids->has_logged_caveats)
        log_caveats(ids, g, time);
    if (!g->has_run)
        log_identity(ids, g, time);
    g->has_run = true;
    VECTOR_EACH (record, &g->pending)
        go_annotate(&ids->scheduler, goroutine, time, *record);
    g->pending.count = 0;
}

void id_map_annotate(struct id_map *ids, struct track_goroutine *g, uint64_t time,
                     struct go_record record)
{
    if (go_can_annotate(&g->goroutine) && !g->pending.count)
        go_annotate(&ids->scheduler, &g->goroutine, time, record);
    else if (record.event == GO_EVENT_REGION_END && g->pending.count &&
             vector_last(&g->pending)->event == GO_EVENT_REGION_BEGIN)
        g->pending.count--; /* all of it passed where a trace cannot have it */
    else
        vector_push(&g->pending, record);
}

struct track_goroutine *id_map_narrate(struct id_map *ids, struct track_goroutine *g, uint64_t time,
                                       struct go_record record)
{
    if (g && go_can_annotate(&g->goroutine) && !g->pending.count) {
        go_annotate(&ids->scheduler, &g->goroutine, time, record);
        return g;
    }
    g = &ids->goroutines[0];
    id_map_run(ids, g, 0, time);
    go_annotate(&ids->scheduler, &g->goroutine, time, record);
    /* A pause is drawn only while the goroutine that makes it runs. */
    if (record.event != GO_EVENT_STW_BEGIN)
        go_leave(&ids->scheduler, &g->goroutine, time, (struct go_record){.event = GO_EVENT_BLOCK});
    return g;
}

bool id_map_close(struct id_map *ids, struct error *error)
{
    bool is_whole = go_wire_close(ids->scheduler.wire, error);
    go_scheduler_free(&ids->scheduler);
    for (size_t i = 0; i < ids->settings->timeline->tracks.count; i++) {
        vector_free(&ids->goroutines[i].regions);
        vector_free(&ids->goroutines[i].pending);
    }
    free(ids->goroutines);
    free(ids->threads);
    vector_free(&ids->strings);
    vector_free(&ids->stacks);
    return is_whole;
}
