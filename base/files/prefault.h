/* Has idle workers map the later pages of a file, while the caller reads it from its start. */
#ifndef BASE_FILES_PREFAULT_H
#define BASE_FILES_PREFAULT_H

#include "base/cursor.h"
#include "base/workers.h"

struct prefault {
    struct work_queue *queue;
    struct cursor shares[8]; /* the first is the caller's */
};

/* `prefault` must not move until its queue has gone to work_queue_abandon. */
void prefault_start(struct prefault *prefault, struct workers *workers, struct cursor bytes);

#endif
