/* The idle loops of Go's scheduler, of Linux and of RTOSes are known by name. A system call is idle
 * while Go's threads sleep or wake one another in it, and where one of several threads spent half
 * of the window in one call. */
#include "query/totals/idle_functions.h"

#include "base/memory.h"
#include "base/text.h"

static const struct idler {
    const char *name;
    const char *system_call; /* the start of the name of the one that it sleeps in, or NULL */
} idlers[] = {
    {"runtime.futex", "futex"},
    {"runtime.usleep", "nanosleep"},
    {"runtime.netpoll", "epoll_"},
    {"runtime.futexsleep", NULL},
    {"runtime.notesleep", NULL},
    {"runtime.notetsleep", NULL},
    {"runtime.notetsleep_internal", NULL},
    {"runtime.notetsleepg", NULL},
    {"runtime.mPark", NULL},
    {"runtime.stopm", NULL},
    {"runtime.stoplockedm", NULL},
    {"runtime.findRunnable", NULL},
    {"runtime.findrunnable", NULL},
    {"runtime.stealWork", NULL},
    {"runtime.schedule", NULL},
    {"runtime.park_m", NULL},
    {"runtime.sysmon", NULL},
    {"runtime.templateThread", NULL},
    {"runtime.mstart", NULL},
    {"runtime.mstart0", NULL},
    {"runtime.mstart1", NULL},
    {"do_idle", NULL},
    {"cpu_startup_entry", NULL},
    {"cpuidle_enter", NULL},
    {"cpuidle_enter_state", NULL},
    {"default_idle", NULL},
    {"default_idle_call", NULL},
    {"intel_idle", NULL},
    {"poll_idle", NULL},
    {"native_safe_halt", NULL},
    {"pv_native_safe_halt", NULL},
    {"cpu_do_idle", NULL},
    {"arch_cpu_idle", NULL},
    {"prvIdleTask", NULL},
    {"vApplicationIdleHook", NULL},
    {"osRtxIdleThread", NULL},
};

struct sleep_search {
    struct timeline_sink sink;
    const struct query *query;
    uint64_t least;
    struct map threads; /* by process: how many it has */
    struct map sleeps;  /* by function: its idle time */
};

static void find_sleeps(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct sleep_search *search = (struct sleep_search *)sink;
    const struct query *query = search->query;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        const struct track *track = &query->timeline->tracks.items[event->track];
        uint64_t start = GREATER(event->time, query->plan.from);
        uint64_t end = LESSER(event->time + event->duration, query->plan.until);
        if (event->kind == TIMELINE_ENTER && end >= start + search->least &&
            track->kind == TRACK_THREAD && !(event->flags & TIMELINE_SCHEDULER) &&
            map_get(&search->threads, (uint32_t)track->pid, 0) > 1 &&
            view_selects_flow(&query->view, query->timeline, event))
            map_add(&search->sleeps, event->function, 0, end - start);
    }
}

static bool is_call_of(const struct idler *idler, const char *call)
{
    /* Go's newer releases poll through a function that takes the call's number. */
    return text_starts_with(call, idler->system_call) ||
           (!*call && strcmp(idler->system_call, "epoll_") == 0);
}

static const struct idler *idler_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(idlers); i++)
        if (*name == *idlers[i].name && strcmp(name, idlers[i].name) == 0)
            return &idlers[i];
    return NULL;
}

uint64_t *idle_functions_find(const struct query *query, const struct totals *totals)
{
    const struct view_plan *plan = &query->plan;
    struct sleep_search search = {
        {find_sleeps}, query, .least = (plan->until - plan->from) / 2 + 1};
    VECTOR_EACH (track, &query->timeline->tracks)
        map_add(&search.threads, (uint32_t)track->pid, 0, track->kind == TRACK_THREAD && track->id);
    log_play(query->calls,
             (struct log_selection){LOG_CALLS, plan->from, plan->until, .min_call = search.least},
             &search.sink);

    uint64_t *times = xcalloc(totals->functions.count + 1, sizeof *times);
    uint64_t idler_times[COUNT_OF(idlers)] = {0};
    for (uint32_t id = 0; id < totals->functions.count; id++) {
        const struct idler *idler =
            idler_named(functions_get(query->timeline->functions, id)->name);
        if (idler)
            idler_times[idler - idlers] += totals->functions.items[id].total;
        times[id] = idler ? totals->functions.items[id].total : 0;
    }
    for (uint32_t id = 0; id < totals->functions.count; id++) {
        const char *name = functions_get(query->timeline->functions, id)->name;
        if (!text_starts_with(name, "[syscall]"))
            continue;
        const char *call = name + strlen("[syscall]") + (name[strlen("[syscall]")] == ' ');
        uint64_t idle = map_get(&search.sleeps, id, 0), total = totals->functions.items[id].total;
        for (size_t i = 0; idlers[i].system_call; i++)
            idle += is_call_of(&idlers[i], call) ? idler_times[i] : 0;
        times[id] = LESSER(idle, total);
    }
    map_free(&search.threads);
    map_free(&search.sleeps);
    return times;
}
