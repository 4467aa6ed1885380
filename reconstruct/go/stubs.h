/* Hides a marked binary's stubs: the branch into one seems to go where the stub leaves for. */
#ifndef RECONSTRUCT_GO_STUBS_H
#define RECONSTRUCT_GO_STUBS_H

#include "reconstruct/go/scheduler.h"

static inline bool stubs_are_touched(const struct go_thread *thread, const struct flow_event *event)
{
    const struct marking *marking = thread->module->marking;
    uint64_t target = event->to - thread->module->bias;
    return marking &&
           (event->detail == SITE_STUB || (target >= marking->start && target < marking->end));
}

/* Takes such an event, and passes on the ids that are spelled. */
enum model_verdict stubs_follow(struct go_thread *thread, const struct flow_event *event);

#endif
