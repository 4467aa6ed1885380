/* Why a goroutine parks, in the words of the runtime's own trace. */
#ifndef RECONSTRUCT_GO_REASONS_H
#define RECONSTRUCT_GO_REASONS_H

#include "reconstruct/go/scheduler.h"

struct reason {
    const char *text;
    enum wait_kind kind;
};

/* For a goroutine whose stack ends in gopark's call of mcall. */
const struct reason *reason_of_park(const struct goroutine *goroutine);

#endif
