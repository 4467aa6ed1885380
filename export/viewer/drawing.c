#include "export/viewer/drawing.h"

#include "base/memory.h"
#include "export/names.h"
#include "export/viewer/path_row.h"

enum {
    MAX_DEPTH = 250, /* Perfetto silently drops slices deeper than 255 */
    STACK_FRAMES_SHOWN = 8,
};

struct track_drawing {
    bool has_rows;
    uint64_t depth;

    /* Of a goroutine. */
    uint32_t label, wake_labels[2]; /* "G7 main.worker"; "wake G7" and "go G7" */
    uint32_t thread;
    uint64_t state_end;
    bool in_drawn_wait;

    /* Of a thread. The slice of its goroutine makes way for the thread's own frames. */
    uint32_t guest;
    uint64_t guest_depth;
    bool guest_is_open;

    uint64_t hidden_ranges[ROW_ROLES]; /* open, and not drawn */
};

struct drawing {
    struct canvas canvas;
    const struct export_settings *settings;
    const struct track *tracks;
    struct track_drawing *states;
    uint64_t arrows, too_deep;
    struct map labels;                  /* by a kind of label and the numbers that make its text */
    struct map counter_rows, task_rows; /* by track, and name or task */
    struct map free_task_rows;          /* by track and a position from 1; position 0 is a count */
    VECTOR(struct bundle_edge) edges;
    struct bundle_scratch scratch;
    uint32_t link_key, thread_key, stack_key, waker_key, text_key, result_key, certainties[3];
    struct extras guessed_duration;
};

enum label_kind {
    LABEL_STRING,
    LABEL_STACK,
    LABEL_GAP,
    LABEL_ACTIVITY,
    LABEL_PPROF_LABELS,
};

/* If nothing is being painted, only the count of slices matters, and any label will do. */
static bool has_ink(const struct drawing *drawing)
{
    return drawing->canvas.painter->strokes;
}

static void append_stack(struct buffer *out, const struct timeline *timeline, uint32_t stack)
{
    struct source_frame frames[STACK_FRAMES_SHOWN];
    size_t count = stack_frames_in_brief(timeline, stack, frames, COUNT_OF(frames));
    for (size_t i = 0; i < count; i++) {
        buffer_text(out, i ? " < " : "");
        name_append(out, frames[i].function, NAME_LIMIT / STACK_FRAMES_SHOWN);
        if (frames[i].line)
            buffer_printf(out, ":%u", frames[i].line);
    }
}

static uint32_t label_for(struct drawing *drawing, enum label_kind kind, unsigned detail,
                          uint32_t id)
{
    if (!has_ink(drawing))
        return drawing->text_key;
    uint32_t label = (uint32_t)map_get(&drawing->labels, id, kind << 8 | detail);
    if (label)
        return label;
    const struct timeline *timeline = drawing->canvas.timeline;
    struct buffer *text = &drawing->canvas.text;
    if (kind == LABEL_STRING)
        name_append(text, string_table_text(&timeline->strings, id), NAME_LIMIT);
    else if (kind == LABEL_STACK)
        append_stack(text, timeline, id);
    else if (kind == LABEL_GAP)
        name_append_gap(text, timeline, detail, id);
    else if (kind == LABEL_PPROF_LABELS)
        name_append_labels(text, timeline, id);
    else
        name_append_activity(text, timeline, detail, id);
    label = canvas_label(&drawing->canvas);
    map_set(&drawing->labels, id, kind << 8 | detail, label);
    return label;
}

static uint32_t track_label(struct drawing *drawing, uint32_t track)
{
    uint32_t *label = &drawing->states[track].label;
    if (!*label) {
        name_append_track(&drawing->canvas.text, drawing->canvas.timeline, track);
        *label = canvas_label(&drawing->canvas);
    }
    return *label;
}

static void add_argument(struct extras *extras, uint32_t key, uint32_t text, uint64_t number)
{
    extras->arguments[extras->argument_count++] = (struct argument){key, text, (int64_t)number};
}

static void add_stack(struct drawing *drawing, struct extras *extras, uint32_t stack)
{
    if (stack)
        add_argument(extras, drawing->stack_key, label_for(drawing, LABEL_STACK, 0, stack), 0);
}

static void draw_instant(struct canvas *canvas, struct row *row, uint64_t time, uint32_t label,
                         const struct extras *extras)
{
    canvas_begin(canvas, row, time, label, extras);
    canvas_end(canvas, row, time);
}

static void close_guest(struct drawing *drawing, uint32_t thread, uint64_t time)
{
    if (drawing->states[thread].guest_is_open)
        canvas_end(&drawing->canvas, canvas_row(&drawing->canvas, thread, ROW_CALLS), time);
    drawing->states[thread].guest_is_open = false;
}

static void open_guest(struct drawing *drawing, uint32_t thread, uint64_t time)
{
    struct track_drawing *state = &drawing->states[thread];
    if (!state->guest || state->guest_is_open || state->depth > state->guest_depth)
        return;
    struct row *row = canvas_row(&drawing->canvas, thread, ROW_CALLS);
    canvas_begin(&drawing->canvas, row, time, track_label(drawing, state->guest), NULL);
    state->guest_depth = state->depth;
    state->guest_is_open = true;
}

static void draw_enter(struct drawing *drawing, const struct timeline_event *event)
{
    struct canvas *canvas = &drawing->canvas;
    struct track_drawing *state = &drawing->states[event->track];
    if (state->guest)
        close_guest(drawing, event->track, event->time);
    struct row *row = canvas_row(canvas, event->track, ROW_CALLS);
    if (++state->depth <= MAX_DEPTH) {
        canvas_begin(canvas, row, event->time, canvas_function_label(canvas, event->function),
                     event->certainty == CERTAINTY_GUESSED ? &drawing->guessed_duration : NULL);
        return;
    }
    drawing->too_deep++;
    if (state->depth == MAX_DEPTH + 1)
        canvas_begin(canvas, row, event->time, canvas_label_of(canvas, "[deeper calls folded]"),
                     NULL);
}

static void draw_leave(struct drawing *drawing, const struct timeline_event *event)
{
    struct track_drawing *state = &drawing->states[event->track];
    if (!state->depth)
        return;
    if (state->guest)
        close_guest(drawing, event->track, event->time);
    if (state->depth-- <= MAX_DEPTH + 1)
        canvas_end(&drawing->canvas, canvas_row(&drawing->canvas, event->track, ROW_CALLS),
                   event->time);
    if (state->guest)
        open_guest(drawing, event->track, event->time);
}

static void draw_bundle(struct drawing *drawing, const struct timeline_event *event)
{
    const struct track_drawing *state = &drawing->states[event->track];
    struct canvas *canvas = &drawing->canvas;
    bool is_plain = !state->guest &&
                    (state->depth + event->call_count <= MAX_DEPTH ||
                     state->depth + bundle_depth(event->calls, event->call_count) <= MAX_DEPTH);
    if (is_plain && !has_ink(drawing)) {
        canvas->slices += event->call_count;
        return;
    }
    size_t count = 2 * (size_t)event->call_count;
    vector_reserve(&drawing->edges, count);
    struct bundle_edge *edges = drawing->edges.items;
    bundle_edges(event->calls, event->call_count, edges, &drawing->scratch);
    if (is_plain) {
        canvas_draw_edges(canvas, canvas_row(canvas, event->track, ROW_CALLS), event->time, edges,
                          count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct timeline_event frame = {.time = event->time + edges[i].time,
                                       .track = event->track,
                                       .function = edges[i].function};
        (edges[i].begins ? draw_enter : draw_leave)(drawing, &frame);
    }
}

static void draw_gap(struct drawing *drawing, const struct timeline_event *event)
{
    struct canvas *canvas = &drawing->canvas;
    uint32_t track = event->track;
    if (!drawing->states[track].has_rows && event->thread)
        track = event->thread;
    struct row *row = canvas_row(canvas, track, ROW_CALLS);
    canvas_begin(canvas, row, event->time,
                 label_for(drawing, LABEL_GAP, event->detail, event->name), NULL);
    canvas_end(canvas, row, event->time + event->duration);
}

/* Shows on its thread's row that the goroutine is there, or has gone. */
static void draw_guest(struct drawing *drawing, const struct timeline_event *event,
                       enum activity activity)
{
    struct track_drawing *state = &drawing->states[event->track];
    uint32_t thread = activity_has_thread(activity) ? event->thread : 0;
    struct track_drawing *host = &drawing->states[state->thread];
    if (thread != state->thread && host->guest == event->track) {
        close_guest(drawing, state->thread, event->time);
        host->guest = 0;
    }
    state->thread = thread;
    host = &drawing->states[thread];
    if (!thread || host->guest == event->track || event->flags & TIMELINE_THINNED ||
        !drawing->settings->plan->selected[thread])
        return;
    close_guest(drawing, thread, event->time);
    host->guest = event->track;
    host->guest_depth = host->depth;
    open_guest(drawing, thread, event->time);
}

/* Marks on the waker's row where it made `event` happen. Returns the arrow's number, or 0. */
static uint64_t draw_arrow_start(struct drawing *drawing, const struct timeline_event *event)
{
    struct canvas *canvas = &drawing->canvas;
    if (!drawing->states[event->other].has_rows)
        return 0;
    struct row *row = canvas_row(canvas, event->other, ROW_STATE);
    if (canvas->timeline->start + row->time > event->time)
        return 0;
    bool creates = event->kind == TIMELINE_GO_CREATE;
    uint32_t *label = &drawing->states[event->track].wake_labels[creates];
    if (!*label) {
        buffer_text(&canvas->text, creates ? "go " : "wake ");
        name_append_track_id(&canvas->text, canvas->timeline, event->track);
        *label = canvas_label(canvas);
    }
    struct extras extras = {.arrow_out = ++drawing->arrows};
    add_stack(drawing, &extras, event->stack);
    /* The clocks of two threads can disagree; the mark must not push the waker's own states. */
    uint64_t limit = drawing->states[event->other].state_end;
    draw_instant(canvas, row, limit ? LESSER(event->time, limit) : event->time, *label, &extras);
    return drawing->arrows;
}

static void add_waker(struct drawing *drawing, const struct timeline_event *event,
                      struct extras *extras)
{
    if (!event->other)
        return;
    extras->arrow_in = draw_arrow_start(drawing, event);
    add_argument(extras, drawing->waker_key, track_label(drawing, event->other), 0);
}

/* Ends the track's state. Returns the row for the next one, or NULL if that is not drawn. A long
 * wait keeps the state that ends it, however short, since that says who woke it. */
static struct row *change_state(struct drawing *drawing, const struct timeline_event *event,
                                bool is_wait, bool is_wake)
{
    struct canvas *canvas = &drawing->canvas;
    struct track_drawing *state = &drawing->states[event->track];
    struct row *row = canvas->tracks[event->track].rows[ROW_STATE];
    if (row)
        canvas_end(canvas, row, event->time);
    bool is_drawn = !(event->flags & TIMELINE_THINNED) || (is_wake && state->in_drawn_wait);
    state->in_drawn_wait = is_drawn && is_wait;
    state->state_end = event->time + event->duration;
    return is_drawn ? canvas_row(canvas, event->track, ROW_STATE) : NULL;
}

static void draw_goroutine_state(struct drawing *drawing, const struct timeline_event *event)
{
    enum activity activity = activity_after(event);
    bool is_wake = event->kind == TIMELINE_GO_WAKE;
    draw_guest(drawing, event, activity);
    if (!drawing->states[event->track].has_rows)
        return;
    struct row *row = change_state(drawing, event, activity == ACTIVITY_WAITING, is_wake);
    if (!row || activity == ACTIVITY_NONE)
        return;

    struct extras extras = {0};
    if (is_wake || event->kind == TIMELINE_GO_CREATE)
        add_waker(drawing, event, &extras);
    else if (activity != ACTIVITY_RUNNING)
        add_stack(drawing, &extras, event->stack);
    if (is_wake || event->kind == TIMELINE_GO_START)
        add_argument(&extras, drawing->link_key, drawing->certainties[event->certainty], 0);
    if (activity_has_thread(activity) && event->thread)
        add_argument(&extras, drawing->thread_key, 0, drawing->tracks[event->thread].id);
    bool has_reason = event->kind == TIMELINE_GO_BLOCK || event->kind == TIMELINE_GO_STOP;
    canvas_begin(&drawing->canvas, row, event->time,
                 label_for(drawing, LABEL_ACTIVITY, activity, has_reason ? event->name : 0),
                 &extras);
}

static void draw_thread_state(struct drawing *drawing, const struct timeline_event *event)
{
    static const char *const names[] = {"on CPU", "sleeping", "preempted", "woken"};
    struct row *row = change_state(drawing, event, event->detail == THREAD_SLEEPING,
                                   event->detail == THREAD_WOKEN);
    if (!row || event->detail == THREAD_EXITED)
        return;
    struct extras extras = {0};
    add_stack(drawing, &extras, event->stack);
    add_waker(drawing, event, &extras);
    canvas_begin(&drawing->canvas, row, event->time,
                 canvas_label_of(&drawing->canvas, names[event->detail]), &extras);
}

static uint32_t range_label(struct drawing *drawing, const struct timeline_event *event)
{
    static const char *const kinds[] = {"GC",     "stop the world", "task",  "GC assist",
                                        "region", "system call",    "labels"};
    if (!event->name)
        return canvas_label_of(&drawing->canvas, kinds[event->detail]);
    if (event->detail == RANGE_LABELS)
        return label_for(drawing, LABEL_PPROF_LABELS, 0, event->name);
    if (event->detail != RANGE_STOP_THE_WORLD)
        return label_for(drawing, LABEL_STRING, 0, event->name);
    buffer_printf(&drawing->canvas.text, "%s: ", kinds[event->detail]);
    return canvas_label_of(&drawing->canvas,
                           string_table_text(&drawing->canvas.timeline->strings, event->name));
}

/* Tasks overlap, so each takes a row that no open task has. */
static void draw_task(struct drawing *drawing, const struct timeline_event *event)
{
    struct canvas *canvas = &drawing->canvas;
    struct map *free_rows = &drawing->free_task_rows;
    uint64_t free_count = map_get(free_rows, event->track, 0);
    struct row *row = map_get_pointer(&drawing->task_rows, event->track, event->value);
    if (event->kind == TIMELINE_RANGE_END && row) {
        canvas_end(canvas, row, event->time);
        map_set(&drawing->task_rows, event->track, event->value, 0);
        map_set_pointer(free_rows, event->track, free_count + 1, row);
        map_set(free_rows, event->track, 0, free_count + 1);
    }
    if (event->kind == TIMELINE_RANGE_END || row || event->flags & TIMELINE_THINNED)
        return;
    if (free_count) {
        row = map_get_pointer(free_rows, event->track, free_count);
        map_set(free_rows, event->track, 0, free_count - 1);
    } else {
        buffer_text(&canvas->text, "runtime tasks");
        row = canvas_add_row(canvas, event->track, false);
    }
    map_set_pointer(&drawing->task_rows, event->track, event->value, row);
    struct extras extras = {0};
    add_argument(&extras, canvas_label_of(canvas, "task"), 0, event->value);
    canvas_begin(canvas, row, event->time, range_label(drawing, event), &extras);
}

static void draw_range(struct drawing *drawing, const struct timeline_event *event)
{
    struct canvas *canvas = &drawing->canvas;
    bool is_gc_work = event->detail == RANGE_STOP_THE_WORLD || event->detail == RANGE_ASSIST;
    enum row_role role = is_gc_work                      ? ROW_GC
                         : event->detail == RANGE_LABELS ? ROW_LABELS
                                                         : ROW_RANGES;
    /* What is inside a range that is too short to draw is shorter still. */
    uint64_t *hidden = &drawing->states[event->track].hidden_ranges[role];
    struct row *row = canvas->tracks[event->track].rows[role];
    if (event->kind == TIMELINE_RANGE_END) {
        if (*hidden)
            --*hidden;
        else if (row)
            canvas_end(canvas, row, event->time);
    } else if (*hidden || event->flags & TIMELINE_THINNED || (row && row->open.count > MAX_DEPTH)) {
        ++*hidden;
    } else {
        struct extras extras = {0};
        add_stack(drawing, &extras, event->stack);
        if (event->detail == RANGE_SYSCALL && event->certainty == CERTAINTY_EXACT)
            add_argument(&extras, drawing->result_key, 0, event->value);
        row = canvas_row(canvas, event->track, role);
        canvas_begin(canvas, row, event->time, range_label(drawing, event), &extras);
    }
}

static void draw_note(struct drawing *drawing, const struct timeline_event *event)
{
    struct extras extras = {0};
    if (event->text)
        add_argument(&extras, drawing->text_key, label_for(drawing, LABEL_STRING, 0, event->text),
                     0);
    add_stack(drawing, &extras, event->stack);
    struct row *row = canvas_row(&drawing->canvas, event->track, ROW_CALLS);
    uint32_t label = event->name ? label_for(drawing, LABEL_STRING, 0, event->name)
                                 : canvas_label_of(&drawing->canvas, "note");
    draw_instant(&drawing->canvas, row, event->time, label, &extras);
}

static void draw_counter(struct drawing *drawing, const struct timeline_event *event)
{
    struct canvas *canvas = &drawing->canvas;
    struct row *row = map_get_pointer(&drawing->counter_rows, event->track, event->name);
    if (!row) {
        name_append(&canvas->text, string_table_text(&canvas->timeline->strings, event->name),
                    NAME_LIMIT);
        row = canvas_add_row(canvas, event->track, true);
        map_set_pointer(&drawing->counter_rows, event->track, event->name, row);
    }
    canvas_advance(canvas, row, event->time);
    canvas->painter->count(canvas->painter, row, label_for(drawing, LABEL_STRING, 0, event->name),
                           event->value);
}

static void draw_other(struct drawing *drawing, const struct timeline_event *event)
{
    bool is_range = event->kind == TIMELINE_RANGE_BEGIN || event->kind == TIMELINE_RANGE_END;
    if (event->kind == TIMELINE_GAP)
        draw_gap(drawing, event);
    else if (is_goroutine_state(event) && drawing->settings->plan->selected[event->track])
        draw_goroutine_state(drawing, event);
    else if (!drawing->states[event->track].has_rows)
        return;
    else if (event->kind == TIMELINE_THREAD_STATE)
        draw_thread_state(drawing, event);
    else if (is_range && event->detail == RANGE_TASK)
        draw_task(drawing, event);
    else if (is_range)
        draw_range(drawing, event);
    else if (event->kind == TIMELINE_NOTE)
        draw_note(drawing, event);
    else if (event->kind == TIMELINE_COUNTER)
        draw_counter(drawing, event);
}

void drawing_add(struct drawing *drawing, const struct timeline_event *events, size_t count)
{
    for (const struct timeline_event *event = events; event < events + count; event++) {
        if (event->kind == TIMELINE_ENTER && drawing->states[event->track].has_rows)
            draw_enter(drawing, event);
        else if (event->kind == TIMELINE_LEAVE)
            draw_leave(drawing, event);
        else if (event->kind == TIMELINE_BUNDLE && drawing->states[event->track].has_rows)
            draw_bundle(drawing, event);
        else
            draw_other(drawing, event);
    }
}

/* Each is a slice as wide as the trace, where a person cannot miss it. */
static void draw_caveats(struct drawing *drawing)
{
    struct canvas *canvas = &drawing->canvas;
    if (!export_caveat(drawing->settings, 0))
        return;
    struct row *row = canvas_add_caveats_row(canvas);
    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(drawing->settings, i)); i++)
        canvas_begin(canvas, row, drawing->settings->plan->from, canvas_label_of(canvas, caveat),
                     NULL);
}

struct drawing *drawing_new(const struct export_settings *settings, struct painter *painter)
{
    struct drawing *drawing = xcalloc(1, sizeof *drawing);
    struct canvas *canvas = &drawing->canvas;
    canvas_init(canvas, settings->timeline, settings->plan, painter);
    drawing->settings = settings;
    drawing->tracks = settings->timeline->tracks.items;
    drawing->states = xcalloc(settings->timeline->tracks.count, sizeof *drawing->states);
    for (size_t i = 0; i < settings->timeline->tracks.count; i++)
        drawing->states[i].has_rows =
            drawing->settings->plan->selected[i] && !(settings->rowless && settings->rowless[i]);
    drawing->link_key = canvas_label_of(canvas, "link");
    drawing->thread_key = canvas_label_of(canvas, "thread");
    drawing->stack_key = canvas_label_of(canvas, "stack");
    drawing->waker_key = canvas_label_of(canvas, "by");
    drawing->text_key = canvas_label_of(canvas, "text");
    drawing->result_key = canvas_label_of(canvas, "result");
    for (size_t i = 0; i < COUNT_OF(drawing->certainties); i++)
        drawing->certainties[i] = canvas_label_of(canvas, certainty_name(i));
    add_argument(&drawing->guessed_duration, canvas_label_of(canvas, "duration"),
                 drawing->certainties[CERTAINTY_GUESSED], 0);
    draw_caveats(drawing);
    if (settings->plan->cast && settings->plan->cast->path)
        path_row_draw(canvas, settings->plan->cast->path);
    return drawing;
}

uint64_t drawing_slices(const struct drawing *drawing)
{
    return drawing->canvas.slices;
}

void drawing_free(struct drawing *drawing)
{
    canvas_free(&drawing->canvas);
    map_free(&drawing->labels);
    map_free(&drawing->counter_rows);
    map_free(&drawing->task_rows);
    map_free(&drawing->free_task_rows);
    vector_free(&drawing->edges);
    vector_free(&drawing->scratch.by_depth);
    free(drawing->states);
    free(drawing);
}

void drawing_finish(struct drawing *drawing, struct buffer *summary)
{
    struct canvas *canvas = &drawing->canvas;
    VECTOR_EACH (row, &canvas->rows)
        while ((*row)->open.count)
            canvas_end(canvas, *row, drawing->settings->plan->until);
    if (drawing->too_deep)
        warnings_add(drawing->settings->warnings, "'backtrail report' and pprof count them all",
                     "%s calls are more than %d deep, which viewers cannot show; they are folded",
                     text_count(drawing->too_deep).text, MAX_DEPTH);
    buffer_text(summary, counted(canvas->slices, "slice").text);
    drawing_free(drawing);
}
