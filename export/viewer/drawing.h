/* Draws a timeline on a canvas: calls, states, arrows, ranges, notes, counters and gaps. */
#ifndef EXPORT_VIEWER_DRAWING_H
#define EXPORT_VIEWER_DRAWING_H

#include "export/exporter.h"
#include "export/viewer/canvas.h"

struct drawing *drawing_new(const struct export_settings *settings, struct painter *painter);
void drawing_add(struct drawing *drawing, const struct timeline_event *events, size_t count);
/* Ends every open slice, appends a count of them to `summary`, and frees the drawing. */
void drawing_finish(struct drawing *drawing, struct buffer *summary);

/* How many have begun. */
uint64_t drawing_slices(const struct drawing *drawing);
/* Frees a drawing that will not be finished. */
void drawing_free(struct drawing *drawing);

#endif
