/* Draws a critical path as one row: the call, under it who had the path, and under that doing what.
 */
#ifndef EXPORT_VIEWER_PATH_ROW_H
#define EXPORT_VIEWER_PATH_ROW_H

#include "export/viewer/canvas.h"

void path_row_draw(struct canvas *canvas, const struct critical_path *path);

#endif
