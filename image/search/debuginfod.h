/* Fetches files by build ID from the servers in DEBUGINFOD_URLS. With that unset, or without
 * libdebuginfod, nothing is loaded and nobody is asked. Safe from several threads. */
#ifndef IMAGE_SEARCH_DEBUGINFOD_H
#define IMAGE_SEARCH_DEBUGINFOD_H

#include "image/image.h"

enum debuginfod_piece {
    DEBUGINFOD_EXECUTABLE,
    DEBUGINFOD_DEBUG_FILE,
};

/* Returns the path of a local copy, which the caller frees, or NULL. */
char *debuginfod_fetch(const struct build_id *id, enum debuginfod_piece piece);

#endif
