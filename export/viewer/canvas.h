/* What a timeline viewer shows: rows of nested slices, grouped by process. The canvas numbers rows
 * and labels in order of first use and keeps each row well formed; a painter writes one format. */
#ifndef EXPORT_VIEWER_CANVAS_H
#define EXPORT_VIEWER_CANVAS_H

#include "base/buffer.h"
#include "query/view.h"
#include "reconstruct/store/bundle.h"

/* A track has a row for each of these that it uses, since they do not nest in one another. */
enum row_role {
    ROW_STATE, /* first, since a row of calls can be taller than the screen */
    ROW_LABELS,
    ROW_CALLS,
    ROW_RANGES, /* regions and system calls; on the runtime's track, GC cycles */
    ROW_GC,     /* assists and pauses */
    ROW_ROLES,
};

struct label {
    const char *text;                /* harmless */
    const struct function *function; /* NULL unless it names one */
};

struct row {
    uint32_t number; /* from 1 */
    int32_t pid;
    uint32_t tid; /* made up, unless the row has a thread's calls; viewers sort by it */
    bool is_in_cast;
    bool is_counter;
    uint64_t time;         /* of its last event */
    VECTOR(uint32_t) open; /* the labels of its open slices */
};

struct argument {
    uint32_t key, text; /* labels; with no text, `number` is the value */
    int64_t number;
};

/* What a slice has besides its label. */
struct extras {
    struct argument arguments[4];
    size_t argument_count;
    uint64_t arrow_out, arrow_in; /* an arrow's number, or 0 */
};

/* A begin with no extras, or an end. */
struct stroke {
    uint64_t time;
    uint32_t label;
    uint32_t begins; /* 1 or 0 */
};

/* Times count from the timeline's start. */
struct painter {
    /* Labels are numbered from 1, and each is added before its first use. */
    void (*add_label)(struct painter *painter, struct label label);
    void (*add_process)(struct painter *painter, int32_t pid, const char *name);
    void (*add_row)(struct painter *painter, const struct row *row, const char *name);
    /* These happen at the row's time. `extras` may be NULL. */
    void (*begin)(struct painter *painter, const struct row *row, uint32_t label,
                  const struct extras *extras);
    void (*end)(struct painter *painter, const struct row *row, uint32_t label);
    void (*count)(struct painter *painter, const struct row *row, uint32_t label, uint64_t value);
    /* The same as `begin` and `end` for each. NULL for a painter with no ink. */
    void (*strokes)(struct painter *painter, const struct row *row, const struct stroke *strokes,
                    size_t count);
};

struct canvas {
    const struct timeline *timeline;
    const struct view_plan *plan;
    struct painter *painter;
    struct buffer text; /* build a name here, for canvas_label or canvas_add_row */
    uint64_t slices;
    VECTOR(struct row *) rows;

    struct canvas_track *tracks;
    uint32_t next_tid, label_count;
    struct map processes;
    struct string_table texts;
    VECTOR(uint32_t) text_labels, function_labels;
};

struct canvas_track {
    struct row *rows[ROW_ROLES];
    uint32_t first_tid;
};

void canvas_init(struct canvas *canvas, const struct timeline *timeline,
                 const struct view_plan *plan, struct painter *painter);
void canvas_free(struct canvas *canvas);

/* The label for `canvas->text`, which is emptied. */
uint32_t canvas_label(struct canvas *canvas);
/* The label for any bytes. */
uint32_t canvas_label_of(struct canvas *canvas, const char *text);
uint32_t canvas_add_function_label(struct canvas *canvas, uint32_t id);

static inline uint32_t canvas_function_label(struct canvas *canvas, uint32_t function)
{
    if (function < canvas->function_labels.count && canvas->function_labels.items[function])
        return canvas->function_labels.items[function];
    return canvas_add_function_label(canvas, function);
}

/* A new row named by `canvas->text`, in the process of `track`. */
struct row *canvas_add_row(struct canvas *canvas, uint32_t track, bool is_counter);
/* It comes between the threads and the goroutines of the first process. */
struct row *canvas_add_caveats_row(struct canvas *canvas);
/* It comes before the rows of the cast. */
struct row *canvas_add_path_row(struct canvas *canvas);
struct row *canvas_add_track_row(struct canvas *canvas, uint32_t track, enum row_role role);

static inline struct row *canvas_row(struct canvas *canvas, uint32_t track, enum row_role role)
{
    struct row *row = canvas->tracks[track].rows[role];
    return row ? row : canvas_add_track_row(canvas, track, role);
}

/* Moves the row's time forward to `time`, on the recording's clock; never back. */
static inline void canvas_advance(const struct canvas *canvas, struct row *row, uint64_t time)
{
    if (time > canvas->timeline->start + row->time)
        row->time = time - canvas->timeline->start;
}

static inline void canvas_begin(struct canvas *canvas, struct row *row, uint64_t time,
                                uint32_t label, const struct extras *extras)
{
    canvas_advance(canvas, row, time);
    vector_push(&row->open, label);
    canvas->slices++;
    canvas->painter->begin(canvas->painter, row, label, extras);
}

/* Ends the row's innermost slice, if it has one. */
static inline void canvas_end(struct canvas *canvas, struct row *row, uint64_t time)
{
    if (!row->open.count)
        return;
    canvas_advance(canvas, row, time);
    canvas->painter->end(canvas->painter, row, row->open.items[--row->open.count]);
}

/* Draws the calls of a bundle at `time`, given their edges. */
void canvas_draw_edges(struct canvas *canvas, struct row *row, uint64_t time,
                       const struct bundle_edge *edges, size_t count);

#endif
