#include "export/viewer/canvas.h"

#include "base/memory.h"
#include "export/names.h"

#include <stdio.h>

enum {
    /* Linux gives no process or thread a number this high. */
    FIRST_MADE_UP_ID = 10000000,
    CAVEATS_TID = FIRST_MADE_UP_ID - 1,
    UNKNOWN_PROCESS = FIRST_MADE_UP_ID - 2,
    STROKES_AT_ONCE = 256,
};

static int compare_tracks(const void *a, const void *b)
{
    const struct track *const *left = a, *const *right = b;
    int order = track_compare(*left, *right);
    return order ? order : COMPARE(*left, *right);
}

void canvas_init(struct canvas *canvas, const struct timeline *timeline,
                 const struct view_plan *plan, struct painter *painter)
{
    *canvas = (struct canvas){
        .timeline = timeline,
        .plan = plan,
        .painter = painter,
        .tracks = xcalloc(timeline->tracks.count, sizeof *canvas->tracks),
        .next_tid = FIRST_MADE_UP_ID,
    };
    if (plan->cast) {
        canvas->next_tid++; /* the path's */
        VECTOR_EACH (track, &plan->cast->tracks)
            canvas->tracks[*track].first_tid = canvas->next_tid++;
        canvas->next_tid += ROW_ROLES * (uint32_t)plan->cast->tracks.count;
        return;
    }
    /* The program's goroutines go before the runtime's. */
    VECTOR(const struct track *) sorted = {0};
    for (size_t i = 1; i < timeline->tracks.count; i++)
        vector_push(&sorted, &timeline->tracks.items[i]);
    vector_sort(&sorted, compare_tracks);
    for (int is_runtime = 0; is_runtime <= 1; is_runtime++)
        VECTOR_EACH (track, &sorted)
            if (track_belongs_to_runtime(timeline, *track) == is_runtime) {
                canvas->tracks[*track - timeline->tracks.items].first_tid = canvas->next_tid;
                canvas->next_tid += ROW_ROLES;
            }
    vector_free(&sorted);
}

void canvas_free(struct canvas *canvas)
{
    VECTOR_EACH (row, &canvas->rows) {
        vector_free(&(*row)->open);
        free(*row);
    }
    vector_free(&canvas->rows);
    vector_free(&canvas->text_labels);
    vector_free(&canvas->function_labels);
    string_table_free(&canvas->texts);
    map_free(&canvas->processes);
    buffer_free(&canvas->text);
    free(canvas->tracks);
}

static uint32_t take_text(struct canvas *canvas)
{
    uint32_t text = string_table_intern(&canvas->texts, buffer_string(&canvas->text));
    canvas->text.size = 0;
    return text;
}

static uint32_t add_label(struct canvas *canvas, uint32_t text, const struct function *function)
{
    struct label label = {string_table_text(&canvas->texts, text), function};
    canvas->painter->add_label(canvas->painter, label);
    return ++canvas->label_count;
}

uint32_t canvas_label(struct canvas *canvas)
{
    uint32_t text = take_text(canvas);
    vector_cover(&canvas->text_labels, text);
    if (!canvas->text_labels.items[text])
        canvas->text_labels.items[text] = add_label(canvas, text, NULL);
    return canvas->text_labels.items[text];
}

uint32_t canvas_label_of(struct canvas *canvas, const char *text)
{
    name_append(&canvas->text, text, NAME_LIMIT);
    return canvas_label(canvas);
}

uint32_t canvas_add_function_label(struct canvas *canvas, uint32_t id)
{
    const struct function *function = functions_get(canvas->timeline->functions, id);
    name_append(&canvas->text, function->name, NAME_LIMIT);
    vector_cover(&canvas->function_labels, id);
    return canvas->function_labels.items[id] = add_label(canvas, take_text(canvas), function);
}

/* Viewers keep process 0 for the kernel's idle task. */
static int32_t add_process(struct canvas *canvas, uint32_t track)
{
    const struct track *member = &canvas->timeline->tracks.items[track];
    int32_t pid = member->pid > 0 ? member->pid : UNKNOWN_PROCESS;
    if (map_get(&canvas->processes, (uint32_t)pid, 0))
        return pid;
    map_set(&canvas->processes, (uint32_t)pid, 0, true);
    const char *name = string_table_text(&canvas->timeline->strings, member->process_name);
    struct buffer harmless = {0};
    name_append(&harmless, *name ? name : "program", NAME_LIMIT);
    canvas->painter->add_process(canvas->painter, pid, buffer_string(&harmless));
    buffer_free(&harmless);
    return pid;
}

static struct row *add_row(struct canvas *canvas, uint32_t track, uint32_t tid, bool is_counter)
{
    struct row *row = xcalloc(1, sizeof *row);
    vector_push(&canvas->rows, row);
    row->number = (uint32_t)canvas->rows.count;
    row->pid = add_process(canvas, track);
    row->tid = tid;
    row->is_counter = is_counter;
    row->is_in_cast = canvas->plan->cast;
    canvas->painter->add_row(canvas->painter, row, buffer_string(&canvas->text));
    canvas->text.size = 0;
    return row;
}

struct row *canvas_add_row(struct canvas *canvas, uint32_t track, bool is_counter)
{
    return add_row(canvas, track, canvas->next_tid++, is_counter);
}

struct row *canvas_add_caveats_row(struct canvas *canvas)
{
    uint32_t track = (uint32_t)canvas->timeline->tracks.count - 1;
    for (uint32_t i = track; i; i--)
        track = canvas->plan->selected[i] ? i : track;
    buffer_text(&canvas->text, "caveats");
    return add_row(canvas, track, CAVEATS_TID, false);
}

struct row *canvas_add_path_row(struct canvas *canvas)
{
    buffer_text(&canvas->text, "critical path");
    return add_row(canvas, canvas->plan->cast->tracks.items[0], FIRST_MADE_UP_ID, false);
}

/* The states of a cast all come before its calls, so that they fit one screen. */
static uint32_t tid_of(struct canvas *canvas, uint32_t track, enum row_role role)
{
    const struct cast *cast = canvas->plan->cast;
    uint32_t first = canvas->tracks[track].first_tid;
    if (!cast)
        return first + role;
    if (!first) /* a thread that shows a gap */
        return canvas->next_tid++;
    uint32_t place = first - FIRST_MADE_UP_ID - 1;
    return role == ROW_STATE
               ? first
               : FIRST_MADE_UP_ID + (uint32_t)cast->tracks.count + place * ROW_ROLES + role;
}

/* Older releases of Perfetto sort a cast's rows by name, so the names are in order too. */
static void begin_name_in_cast(struct canvas *canvas, uint32_t track, enum row_role role)
{
    const struct cast *cast = canvas->plan->cast;
    if (cast && cast->has[track])
        buffer_printf(&canvas->text, "%s %0*u: ", role == ROW_STATE ? "state" : "work",
                      snprintf(NULL, 0, "%zu", cast->tracks.count),
                      canvas->tracks[track].first_tid - FIRST_MADE_UP_ID);
}

static const char *role_name(const struct track *track, enum row_role role)
{
    if (role == ROW_STATE)
        return "state";
    if (role == ROW_LABELS)
        return "labels";
    if (track->kind == TRACK_RUNTIME)
        return role == ROW_RANGES ? "GC" : role == ROW_GC ? "pauses" : "notes";
    if (role == ROW_GC)
        return "assists";
    return track_is_scheduled(track) ? "regions" : "system calls";
}

struct row *canvas_add_track_row(struct canvas *canvas, uint32_t track, enum row_role role)
{
    const struct timeline *timeline = canvas->timeline;
    const struct track *owner = &timeline->tracks.items[track];
    uint32_t tid = tid_of(canvas, track, role);
    begin_name_in_cast(canvas, track, role);
    if ((role != ROW_CALLS || owner->kind == TRACK_RUNTIME) &&
        !(role == ROW_STATE && canvas->plan->cast)) {
        name_append_track_id(&canvas->text, timeline, track);
        buffer_printf(&canvas->text, " %s", role_name(owner, role));
        /* It may be the goroutine's only row. */
        if (role == ROW_STATE && track_is_scheduled(owner))
            name_append_track_details(&canvas->text, timeline, track);
    } else if (owner->kind == TRACK_THREAD && owner->id && owner->id < UNKNOWN_PROCESS &&
               !canvas->plan->cast) {
        /* Viewers put the tid after the name themselves. */
        const char *name = string_table_text(&timeline->strings, owner->name);
        name_append(&canvas->text, *name ? name : "thread", NAME_LIMIT);
        tid = (uint32_t)owner->id;
    } else {
        name_append_track(&canvas->text, timeline, track);
    }
    return canvas->tracks[track].rows[role] = add_row(canvas, track, tid, false);
}

void canvas_draw_edges(struct canvas *canvas, struct row *row, uint64_t time,
                       const struct bundle_edge *edges, size_t count)
{
    struct stroke strokes[STROKES_AT_ONCE];
    uint64_t offset = time - canvas->timeline->start, now = row->time;
    for (size_t done = 0; done < count; done += STROKES_AT_ONCE) {
        size_t some = LESSER(count - done, STROKES_AT_ONCE);
        for (size_t i = 0; i < some; i++) {
            struct bundle_edge edge = edges[done + i];
            now = GREATER(now, offset + edge.time);
            strokes[i] =
                (struct stroke){now, canvas_function_label(canvas, edge.function), edge.begins};
        }
        canvas->painter->strokes(canvas->painter, row, strokes, some);
    }
    row->time = now;
    canvas->slices += count / 2;
}
