/* What a Go trace holds besides scheduling: GC phases, tasks, regions, logs and counters. */
#ifndef RECONSTRUCT_JOIN_ANNOTATIONS_H
#define RECONSTRUCT_JOIN_ANNOTATIONS_H

#include "reconstruct/join/translation.h"

/* Ignores events of other kinds. */
void annotations_take(struct translation *translation, const struct gotrace_event *event);

/* These end the ranges that are still open, and free them. */
void annotations_finish_goroutine(struct translation *translation,
                                  struct traced_goroutine *goroutine);
void annotations_finish(struct translation *translation);

#endif
