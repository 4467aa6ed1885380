/* The serial part: takes every thread's surveyed flow in order of time, and builds its stacks. */
#ifndef RECONSTRUCT_BUILDER_H
#define RECONSTRUCT_BUILDER_H

#include "decode/flow_cursor.h"
#include "reconstruct/stacks/ledger.h"

/* As watches_new wants it; the context is the store. */
void builder_declare_watches(void *context, const struct image *image, struct watch_list *list);
/* Watches every branch, in such a way that the decoder dates each as it does for a store. */
struct watches *builder_watches_for_everything(const struct recording *recording);

/* Adds a log to the store from all of a survey's runs, and leaves it unsealed. `durations` is as in
 * struct ledger. */
void builder_run(struct store *store, struct flow_cursor *survey,
                 struct duration_tallies *durations);

#endif
