#include "reconstruct/go/lookahead.h"

#include "image/go/go_image.h"
#include "reconstruct/go/process.h"

enum bearing go_lookahead_find_bearing(struct go_thread *thread, const struct flow_event *arrival)
{
    struct scheduler *scheduler = thread->process->scheduler;
    struct lookahead lookahead = go_thread_look_ahead(thread);
    const struct flow_event *event;
    while ((event = lookahead_next(&lookahead)) &&
           (event->kind != FLOW_GAP || event->detail == GAP_NO_CODE)) {
        enum role role = scheduler_role_entered(scheduler, event);
        if (site_passed(event) == SITE_GOGO ||
            (role >= ROLE_SCHEDULER_INIT && role <= ROLE_CALLBACK))
            return BEARING_SCHEDULER;
        if (role != ROLE_NONE && role < ROLE_SCHEDULER_INIT)
            return !process_meet_go(thread, event->to_function, event->to) ? BEARING_SCHEDULER
                   : role == ROLE_EXIT_SYSCALL                             ? BEARING_SYSCALL
                                                                           : BEARING_RUNNING;
    }
    const struct function *here =
        functions_get(scheduler->ledger->timeline->functions, arrival->to_function);
    const struct go_image *go = here->image ? image_go(here->image) : NULL;
    return go && go_image_function_at(go, here->address) &&
                   !scheduler_is_runtime(scheduler, arrival->to_function) &&
                   process_meet_go(thread, arrival->to_function, arrival->to)
               ? BEARING_GOROUTINE
               : BEARING_SCHEDULER;
}

bool go_lookahead_may_wake(struct go_thread *thread)
{
    struct lookahead lookahead = go_thread_look_ahead(thread);
    for (const struct flow_event *event; (event = lookahead_next(&lookahead));) {
        enum role role = scheduler_role_entered(thread->process->scheduler, event);
        if (role)
            return role == ROLE_READY;
    }
    return true;
}

bool go_lookahead_shows_success(struct scheduler *scheduler, struct lookahead lookahead)
{
    size_t copies = 0;
    for (const struct flow_event *event; (event = lookahead_next(&lookahead));) {
        enum site site = site_passed(event);
        enum role role = scheduler_role_entered(scheduler, event);
        /* A steal of runnext copies what it took afterwards. */
        if (role || (site && (site != SITE_STEAL_COPY || copies++)))
            return role == ROLE_EXECUTE || role == ROLE_START_LOCKED;
    }
    return false;
}
