/* Stores and queries for tests in which they cannot fail. */
#ifndef TESTS_SUPPORT_STORES_H
#define TESTS_SUPPORT_STORES_H

#include "query/query.h"
#include "reconstruct/reconstruct.h"

/* Gives an empty store these functions, so that it numbers them the same. */
void copy_functions(struct store *store, const struct functions *functions);

/* These print the error and exit if they do. */

void fill_store(struct store *store);
struct store *store_of(const struct recording *recording, struct store_options options,
                       struct workers *workers);
void open_view(struct query *query, const struct store *store, const struct view *view);
void play_view(const struct store *store, const struct view *view, struct timeline_sink *sink);

#endif
