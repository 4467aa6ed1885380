#include "export/viewer/path_row.h"

#include "export/names.h"
#include "export/path/path_names.h"

static uint32_t label_of_place(struct canvas *canvas, const struct critical_path *path,
                               const struct path_segment *segment)
{
    path_append_place(&canvas->text, path, segment);
    buffer_text(&canvas->text, segment->link == CERTAINTY_GUESSED ? " (by a guessed link)" : "");
    return canvas_label(canvas);
}

void path_row_draw(struct canvas *canvas, const struct critical_path *path)
{
    struct row *row = canvas_add_path_row(canvas);
    canvas_begin(canvas, row, path->call.time, canvas_label_of(canvas, name_in_brief(path->title)),
                 NULL);
    uint32_t track = 0, place = 0;
    VECTOR_EACH (segment, &path->segments) {
        uint32_t next_place = label_of_place(canvas, path, segment);
        size_t kept = segment->track != track ? 1 : next_place != place ? 2 : 3;
        while (row->open.count > kept)
            canvas_end(canvas, row, segment->time);
        track = segment->track;
        place = next_place;
        if (kept < 2) {
            name_append_track(&canvas->text, canvas->timeline, track);
            canvas_begin(canvas, row, segment->time, canvas_label(canvas), NULL);
        }
        if (kept < 3)
            canvas_begin(canvas, row, segment->time, place, NULL);
    }
    while (row->open.count)
        canvas_end(canvas, row, path->call.time + path->call.duration);
}
