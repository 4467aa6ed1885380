#include "reconstruct/go/foresight.h"

#include "image/go/go_image.h"
#include "reconstruct/go/process.h"

enum {
    MAX_SPELLED_IDS = 8
};

enum bearing foresight_find_bearing(struct go_thread *thread, const struct flow_event *arrival)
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

bool foresight_may_wake(struct go_thread *thread)
{
    struct lookahead lookahead = go_thread_look_ahead(thread);
    for (const struct flow_event *event; (event = lookahead_next(&lookahead));) {
        enum role role = scheduler_role_entered(thread->process->scheduler, event);
        if (role)
            return role == ROLE_READY;
    }
    return true;
}

bool foresight_misses_next(struct go_thread *thread, const struct go_thread *victim)
{
    struct scheduler *scheduler = thread->process->scheduler;
    struct lookahead lookahead;
    if (!threads_look_across(scheduler->threads, thread->flow, victim->flow, &lookahead))
        return false;
    enum site last = SITE_NONE;
    for (const struct flow_event *event; (event = lookahead_next(&lookahead));) {
        enum site site = site_passed(event);
        enum role role = scheduler_role_entered(scheduler, event);
        if (last == SITE_PUT_NEXT && site != SITE_PUT_NEXT && (site || role))
            return site != SITE_PUT_RING;
        if (last == SITE_GET_NEXT && (role == ROLE_EXECUTE || role == ROLE_START_LOCKED))
            return false;
        if (site == SITE_GET_RING || role == ROLE_STEAL_WORK)
            return true;
        if (site == SITE_PUT_NEXT || site == SITE_GET_NEXT)
            last = site;
    }
    return false;
}

bool foresight_shows_success(struct scheduler *scheduler, struct lookahead lookahead)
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

const struct flow_event *foresight_find_own_run(struct go_thread *thread, uint64_t id)
{
    const struct go_process *process = thread->process;
    struct lookahead lookahead = go_thread_look_ahead(thread);
    struct marking_speller speller = {0};
    size_t ids = 0;
    for (const struct flow_event *event;
         ids < MAX_SPELLED_IDS && (event = lookahead_next(&lookahead));) {
        enum site site = site_passed(event);
        enum role role = scheduler_role_entered(process->scheduler, event);
        if (role == ROLE_STEAL_WORK || role == ROLE_RELEASE_PROC || role == ROLE_ACQUIRE_PROC ||
            site == SITE_GET_GLOBAL || event->kind == FLOW_GAP)
            return NULL;
        struct marking_byte byte;
        if (site != SITE_STUB ||
            !marking_byte_at(thread->module->marking, event->to - thread->module->bias, &byte) ||
            !marking_spell(&speller, byte))
            continue;
        if (speller.id == id)
            return speller.event == MARKING_RESUME ? event : NULL;
        ids++;
    }
    return NULL;
}
