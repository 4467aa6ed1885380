/* Copies events from the Go trace's timeline into the recording's, on its clock. */
#ifndef RECONSTRUCT_JOIN_IMPORT_H
#define RECONSTRUCT_JOIN_IMPORT_H

#include "reconstruct/join/join.h"

/* Adds a log. `tracks` gives our track for each of the Go trace's, or 0 to leave its events out.
 * `wanted` chooses among the rest; NULL takes them all. */
bool import_events(const struct join *join, const uint32_t *tracks,
                   bool (*wanted)(const struct timeline_event *event), struct error *error);

/* Our number for one of the Go trace's strings. */
uint32_t import_string(const struct join *join, uint32_t string);

#endif
