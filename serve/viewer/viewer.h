/* The web server of `backtrail view`. It starts before there is a store, and shows progress. */
#ifndef SERVE_VIEWER_VIEWER_H
#define SERVE_VIEWER_VIEWER_H

#include "query/view.h"
#include "reconstruct/store/store.h"

/* With `port` 0 it takes a free one. Returns NULL on failure. */
struct viewer *viewer_start(const char *name, uint16_t port, struct error *error);
void viewer_stop(struct viewer *viewer);

/* Its address, with the token. The second leads there once, and then no more: other users can see
 * the arguments that a browser is started with. Both live as long as the viewer. */
const char *viewer_url(const struct viewer *viewer);
const char *viewer_launch_url(const struct viewer *viewer);

/* For a struct progress_listener. */
void viewer_show_progress(void *context, uint64_t done, uint64_t total);
/* From now on it answers questions, on other threads. The store and its workers are theirs. */
bool viewer_show(struct viewer *viewer, const struct store *store, bool shows_runtime,
                 struct error *error);

#endif
