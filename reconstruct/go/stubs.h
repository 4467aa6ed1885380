/* Hides a marked binary's stubs: the branch into one seems to go where the stub leaves for. */
#ifndef RECONSTRUCT_GO_STUBS_H
#define RECONSTRUCT_GO_STUBS_H

#include "reconstruct/go/scheduler.h"

static inline bool stubs_are_touched(const struct go_process *process,
                                     const struct flow_event *event)
{
    uint64_t target = event->to - process->bias;
    return process->marking && (event->detail == SITE_STUB || (target >= process->marking->start &&
                                                               target < process->marking->end));
}

/* Takes such an event, and passes on the ids that are spelled. */
enum model_verdict stubs_follow(struct go_thread *thread, const struct flow_event *event);

#endif
