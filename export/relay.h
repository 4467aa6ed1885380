/* A sink that runs another on a thread of its own, so that playing and encoding overlap. */
#ifndef EXPORT_RELAY_H
#define EXPORT_RELAY_H

#include "reconstruct/store/timeline.h"

/* Returns NULL if no thread could be started. `target` must not read a track's `preexisting`, which
 * playing a view sets. */
struct timeline_sink *relay_start(struct timeline_sink *target);
/* Returns once the target has had every event, and frees the relay. Takes NULL. */
void relay_finish(struct timeline_sink *sink);

#endif
