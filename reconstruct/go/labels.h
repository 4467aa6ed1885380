/* Follows the pprof labels of goroutines, which a marked binary spells when it sets them. */
#ifndef RECONSTRUCT_GO_LABELS_H
#define RECONSTRUCT_GO_LABELS_H

#include "reconstruct/go/scheduler.h"

/* Takes a byte of MARKING_LABELS. */
void labels_hear(struct go_thread *thread, struct marking_byte byte);
/* `labels` is a string; 0 if there are none, or they are not known. Takes a NULL goroutine. */
void labels_set(struct goroutine *goroutine, uint32_t labels);

#endif
