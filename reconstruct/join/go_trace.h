/* The runtime's own trace: as a timeline by itself, or merged into that of a branch trace. */
#ifndef RECONSTRUCT_JOIN_GO_TRACE_H
#define RECONSTRUCT_JOIN_GO_TRACE_H

#include "reconstruct/survey/survey.h"

/* Fails if the file is no Go trace. */
struct recording *go_trace_open(const char *path, struct warnings *warnings, struct error *error);
/* Fills the timeline of a recording that is a Go trace. */
bool go_trace_translate(struct timeline *timeline, struct progress_listener progress,
                        struct warnings *warnings, struct error *error);
/* Takes ids, tasks, regions, logs and counters from the Go trace in the store's options. */
bool go_trace_merge(struct store *store, struct error *error);

#endif
