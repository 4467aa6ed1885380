#include "reconstruct/go/code/anchors.h"

#include "base/memory.h"
#include "image/go/go_image.h"
#include "image/go/marking.h"
#include "reconstruct/go/code/launchers.h"
#include "reconstruct/go/code/sites.h"

static const struct anchor {
    const char *name;
    enum role role;
} anchors[] = {
    {"runtime.mcall", ROLE_MCALL},
    {"runtime.morestack", ROLE_MORESTACK},
    {"runtime.reentersyscall", ROLE_ENTER_SYSCALL},
    {"runtime.entersyscallblock", ROLE_ENTER_SYSCALL},
    {"runtime.exitsyscall", ROLE_EXIT_SYSCALL},
    {"runtime.gopanic", ROLE_PANIC},
    {"runtime.asyncPreempt", ROLE_ASYNC_PREEMPT},
    {"runtime.sigpanic0", ROLE_SIGPANIC},
    {"runtime.sigpanic", ROLE_SIGPANIC},
    {"runtime.gcAssistAlloc", ROLE_ASSIST},
    {"runtime.gcAssistAlloc1", ROLE_ASSIST_WORK},
    {"runtime.gcBgMarkStartWorkers", ROLE_GC_BEGIN},
    {"runtime.semacquire1", ROLE_ACQUIRE_SEMAPHORE},
    {"runtime.schedinit", ROLE_SCHEDULER_INIT},
    {"runtime.mstart1", ROLE_THREAD_START},
    {"runtime.schedule", ROLE_SCHEDULE},
    {"runtime.execute", ROLE_EXECUTE},
    {"runtime.park_m", ROLE_PARK},
    {"runtime.goschedImpl", ROLE_GOSCHED},
    {"runtime.goyield_m", ROLE_GOYIELD},
    {"runtime.preemptPark", ROLE_PREEMPT_PARK},
    {"runtime.goexit0", ROLE_EXIT},
    {"runtime.gdestroy", ROLE_DESTROY},
    {"runtime.coroswitch_m", ROLE_SWITCH_COROUTINE},
    {"runtime.exitsyscall0", ROLE_SYSCALL_WITHOUT_PROC},
    {"runtime.exitsyscallNoP", ROLE_SYSCALL_WITHOUT_PROC},
    {"runtime.recovery", ROLE_RECOVERY},
    {"runtime.stoplockedm", ROLE_STOP_LOCKED},
    {"runtime.startlockedm", ROLE_START_LOCKED},
    {"runtime.stealWork", ROLE_STEAL_WORK},
    {"runtime.dropm", ROLE_DROP_THREAD},
    {"runtime.cgocallbackg", ROLE_CALLBACK},
    {"runtime.newproc1", ROLE_CREATE},
    {"runtime.send", ROLE_SEND},
    {"runtime.recv", ROLE_RECEIVE},
    {"runtime.(*semaRoot).dequeue", ROLE_DEQUEUE_WAITER},
    {"runtime.ready", ROLE_READY},
    {"runtime.runqputslow", ROLE_QUEUE_OVERFLOW},
    {"runtime.runqputbatch", ROLE_QUEUE_BATCH},
    {"runtime.acquirep", ROLE_ACQUIRE_PROC},
    {"runtime.acquirepNoTrace", ROLE_ACQUIRE_PROC},
    {"runtime.releasep", ROLE_RELEASE_PROC},
    {"runtime.releasepNoTrace", ROLE_RELEASE_PROC},
    {"runtime.handoffp", ROLE_HAND_OFF_PROC},
    {"runtime.stopTheWorldWithSema", ROLE_STOP_WORLD},
    {"runtime.startTheWorldWithSema", ROLE_START_WORLD},
    {"runtime.copystack", ROLE_COPY_STACK},
    {"runtime/pprof.runtime_setProfLabel", ROLE_SET_LABELS},
    {"gogo", ROLE_GOGO},
    {"runtime.gosched_m", ROLE_GOSCHED_CALLER},
    {"runtime.goschedguarded_m", ROLE_GOSCHED_CALLER},
    {"runtime.systemstack", ROLE_SYSTEM_STACK},
    {"runtime.entersyscall", ROLE_SYSCALL_PROLOGUE},
    {"runtime.newcoro.func1", ROLE_NEW_COROUTINE},
    {"runtime.newstack", ROLE_NEW_STACK},
    {"runtime.gopark", ROLE_GOPARK},
    {"runtime.goparkunlock", ROLE_GOPARK},
    {"runtime.newproc", ROLE_GO_STATEMENT},
    {"runtime.closechan", ROLE_CLOSE},
    {"runtime.semrelease1", ROLE_RELEASE_SEMAPHORE},
    {"runtime.gcFlushBgCredit", ROLE_RELEASE_ASSISTS},
    {"runtime.gcWakeAllAssists", ROLE_RELEASE_ASSISTS},
    {"sync.runtime_notifyListNotifyOne", ROLE_NOTIFY},
    {"sync.runtime_notifyListNotifyAll", ROLE_NOTIFY},
    {"runtime.goroutineReady", ROLE_TIMER},
    {"sync.(*Mutex).lockSlow", ROLE_MUTEX_LOOP},
    {"internal/sync.(*Mutex).lockSlow", ROLE_MUTEX_LOOP},
    {"sync.(*Mutex).unlockSlow", ROLE_MUTEX_HAND_OVER},
    {"internal/sync.(*Mutex).unlockSlow", ROLE_MUTEX_HAND_OVER},
    {"sync.(*WaitGroup).Add", ROLE_WAIT_GROUP},
    {"sync.(*WaitGroup).Wait", ROLE_WAIT_GROUP},
};

void anchors_declare(const struct image *image, struct watch_list *list)
{
    if (!go_image_has_scheduler(image_go(image)))
        return;
    const struct go_image *go = image_go(image);
    for (size_t i = 0; i < COUNT_OF(anchors); i++) {
        const struct go_function *function = go_image_function_named(go, anchors[i].name);
        if (function && role_is_watched(anchors[i].role))
            watch_list_add(list, WATCH_ARRIVALS, function->start, function->start + 1, 0);
        else if (function && anchors[i].role == ROLE_GOGO)
            watch_list_add(list, WATCH_BRANCHES, function->start, function->end, SITE_GOGO);
    }
    struct error problem;
    struct marking *marking = marking_open(image, &problem);
    if (marking) {
        watch_list_add(list, WATCH_BRANCHES, marking->start, marking->end, SITE_STUB);
        watch_list_add(list, WATCH_ARRIVALS, marking->start, marking->end, 0);
    }
    launchers_declare(image, list);
    sites_declare(image, marking, list);
    free(marking);
}

enum role anchors_role_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(anchors); i++)
        if (strcmp(name, anchors[i].name) == 0)
            return anchors[i].role;
    return ROLE_NONE;
}

enum role anchors_role_of(const struct function *function)
{
    const struct go_image *go = function->image ? image_go(function->image) : NULL;
    enum role role = go ? anchors_role_named(function->name) : ROLE_NONE;
    /* An ABI wrapper has the name of its target. */
    const struct go_function *named = role ? go_image_function_named(go, function->name) : NULL;
    return named && named->start == function->address &&
                   go_image_has_scheduler(image_go(function->image))
               ? role
               : ROLE_NONE;
}
