/* How far back a CoreSight snapshot reaches, where only the trace's own timestamps can tell. */
#ifndef CLI_SNAPSHOT_REACH_H
#define CLI_SNAPSHOT_REACH_H

#include "capture/record.h"

/* Makes `saved->covers` exact, if the file's trace is on the kernel's clock. */
void snapshot_reach_measure(struct saved_file *saved);

#endif
