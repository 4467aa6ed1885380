/* The serial part: takes every thread's surveyed flow in order of time, and builds its stacks. */
#ifndef RECONSTRUCT_BUILDER_H
#define RECONSTRUCT_BUILDER_H

#include "reconstruct/stacks/ledger.h"
#include "reconstruct/survey/survey.h"

/* As watches_new wants it; the context is the struct reconstruct_options. */
void builder_declare_watches(void *context, const struct image *image, struct watch_list *list);

/* Makes one pass over the whole survey. */
void builder_run(struct ledger *ledger, struct survey *survey, struct warnings *warnings);

#endif
