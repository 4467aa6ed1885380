/* The command that shows part of a thinned export in full. */
#ifndef CLI_ZOOM_H
#define CLI_ZOOM_H

#include "cli/analysis.h"

/* A hint with the command `arguments`, given a window that should fit the budget. The
 * caller frees it. */
char *zoom_hint(const struct query *query, char *const *arguments);

#endif
