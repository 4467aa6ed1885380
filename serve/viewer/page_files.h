/* The files of the page, which are part of the program. */
#ifndef SERVE_VIEWER_PAGE_FILES_H
#define SERVE_VIEWER_PAGE_FILES_H

#include "base/cursor.h"

/* Empty if there is none of that name. `*type` gets its media type. */
struct cursor page_file(const char *name, const char **type);

#endif
