/* Turns a recording into a store. It takes no question. */
#ifndef RECONSTRUCT_RECONSTRUCT_H
#define RECONSTRUCT_RECONSTRUCT_H

#include "reconstruct/survey/survey.h"

/* An empty store. The recordings and the workers, which may be NULL, must outlive it. */
struct store *store_new(const struct recording *recording, const struct store_options *options,
                        struct workers *workers);
/* Takes NULL. */
void store_free(struct store *store);

/* Fills an empty store. Its warnings say what was amiss, even if this fails. */
bool reconstruct(struct store *store, struct progress_listener progress, struct error *error);
/* Lets a store of a branch trace decode its spans. `known` is as in spans_new. */
bool reconstruct_open_spans(struct store *store, const struct span_list *known,
                            struct error *error);

#endif
