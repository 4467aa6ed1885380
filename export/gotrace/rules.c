#include "export/gotrace/rules.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/vector.h"

enum resource_kind {
    GOROUTINE,
    PROC,
    THREAD,
    TASK,
};

struct open_region {
    uint64_t task, name;
};

struct resource {
    unsigned status; /* 0 while it does not exist */
    uint64_t generation, sequence;
    struct resource *proc, *goroutine; /* of a thread */
    bool stops_world, assists;         /* of a goroutine */
    VECTOR(struct open_region) regions;
};

struct go_rules {
    struct map resources; /* by id and kind */
    struct resource *thread;
    uint64_t thread_id, generation, gc_sequence;
    bool in_gc;
};

struct go_rules *go_rules_new(void)
{
    return xcalloc(1, sizeof(struct go_rules));
}

void go_rules_free(struct go_rules *rules)
{
    for (size_t i = 0; i < rules->resources.capacity; i++) {
        struct resource *resource = (struct resource *)(uintptr_t)rules->resources.entries[i].value;
        if (resource)
            vector_free(&resource->regions);
        free(resource);
    }
    map_free(&rules->resources);
    free(rules);
}

static struct resource *find(struct go_rules *rules, enum resource_kind kind, uint64_t id)
{
    struct resource *resource = map_get_pointer(&rules->resources, id, kind);
    if (!resource) {
        resource = xcalloc(1, sizeof *resource);
        map_set_pointer(&rules->resources, id, kind, resource);
    }
    return resource;
}

static const char *declare(const struct go_rules *rules, struct resource *resource, unsigned status)
{
    if (resource->status && resource->status != status)
        return "a status must agree with the generation before";
    resource->status = status;
    resource->generation = rules->generation;
    resource->sequence = 0;
    return NULL;
}

static const char *advance(const struct go_rules *rules, struct resource *resource, unsigned from,
                           unsigned to, uint64_t sequence)
{
    if (resource->status != from)
        return "a goroutine or P must be in the state that the event leaves";
    if (resource->generation != rules->generation)
        return "a goroutine or P needs a status in each generation";
    resource->status = to;
    return sequence == ++resource->sequence ? NULL : "sequence numbers must rise by one";
}

static const char *check_status(struct go_rules *rules, const struct go_record *record)
{
    const uint64_t *arguments = record->arguments;
    bool is_proc = record->event == GO_EVENT_PROC_STATUS;
    struct resource *resource = find(rules, is_proc ? PROC : GOROUTINE, arguments[0]);
    unsigned status = (unsigned)arguments[is_proc ? 1 : 2];
    if (!is_proc && !resource->status && rules->generation > 1)
        return "a goroutine that was never created needs a status in the first generation";
    if (is_proc && status != GO_PROC_IDLE)
        rules->thread->proc = resource;
    if (!is_proc && (status == GO_STATUS_RUNNING || status == GO_STATUS_SYSCALL))
        rules->thread->goroutine = resource;
    return declare(rules, resource, status);
}

static const char *toggle(bool *is_open, bool begins)
{
    bool was_open = *is_open;
    *is_open = begins;
    return was_open != begins ? NULL : "a range must begin and end in turn";
}

static const char *end_region(struct resource *goroutine, const uint64_t *arguments)
{
    if (!goroutine->regions.count)
        return NULL;
    struct open_region region = goroutine->regions.items[--goroutine->regions.count];
    return region.task == arguments[0] && region.name == arguments[1] ? NULL : "regions must nest";
}

static const char *check_annotation(struct go_rules *rules, const struct go_record *record)
{
    struct resource *goroutine = rules->thread->goroutine;
    const uint64_t *arguments = record->arguments;
    switch (record->event) {
    case GO_EVENT_STW_BEGIN:
    case GO_EVENT_STW_END:
        return toggle(&goroutine->stops_world, record->event == GO_EVENT_STW_BEGIN);
    case GO_EVENT_ASSIST_BEGIN:
    case GO_EVENT_ASSIST_END:
        return toggle(&goroutine->assists, record->event == GO_EVENT_ASSIST_BEGIN);
    case GO_EVENT_GC_BEGIN:
    case GO_EVENT_GC_END:
        if (arguments[0] != ++rules->gc_sequence)
            return "sequence numbers must rise by one";
        return toggle(&rules->in_gc, record->event == GO_EVENT_GC_BEGIN);
    case GO_EVENT_TASK_BEGIN:
        return find(rules, TASK, arguments[0])->status++ ? "a task must begin once" : NULL;
    case GO_EVENT_REGION_BEGIN:
        vector_push(&goroutine->regions, (struct open_region){arguments[0], arguments[1]});
        return NULL;
    case GO_EVENT_REGION_END:
        return end_region(goroutine, arguments);
    default:
        return NULL;
    }
}

static const char *change(struct resource *resource, unsigned from, unsigned to)
{
    unsigned was = resource->status;
    resource->status = to;
    return was == from ? NULL : "a goroutine or P must be in the state that the event leaves";
}

static const char *leave_thread(struct resource *thread, unsigned from, unsigned to)
{
    struct resource *goroutine = thread->goroutine;
    thread->goroutine = NULL;
    return change(goroutine, from, to);
}

/* For the events that need both a P and a goroutine. */
static const char *check_goroutine_event(struct go_rules *rules, const struct go_record *record)
{
    struct resource *thread = rules->thread;
    const char *broken;
    switch (record->event) {
    case GO_EVENT_DESTROY:
        return leave_thread(thread, GO_STATUS_RUNNING, GO_STATUS_NONE);
    case GO_EVENT_STOP:
        return leave_thread(thread, GO_STATUS_RUNNING, GO_STATUS_RUNNABLE);
    case GO_EVENT_BLOCK:
        return leave_thread(thread, GO_STATUS_RUNNING, GO_STATUS_WAITING);
    case GO_EVENT_SYSCALL_BEGIN:
        broken = change(thread->goroutine, GO_STATUS_RUNNING, GO_STATUS_SYSCALL);
        return broken ? broken
                      : advance(rules, thread->proc, GO_PROC_RUNNING, GO_PROC_SYSCALL,
                                record->arguments[0]);
    case GO_EVENT_SYSCALL_END:
        broken = change(thread->goroutine, GO_STATUS_SYSCALL, GO_STATUS_RUNNING);
        return broken ? broken : change(thread->proc, GO_PROC_SYSCALL, GO_PROC_RUNNING);
    default:
        return check_annotation(rules, record);
    }
}

/* For the events that need a P. */
static const char *check_proc_event(struct go_rules *rules, const struct go_record *record)
{
    struct resource *thread = rules->thread, *goroutine = thread->goroutine;
    const uint64_t *arguments = record->arguments;
    switch (record->event) {
    case GO_EVENT_PROC_STOP:
        thread->proc->status = GO_PROC_IDLE;
        thread->proc = NULL;
        return NULL;
    case GO_EVENT_CREATE:
        if (goroutine && goroutine->status != GO_STATUS_RUNNING)
            return "a creator must be running";
        goroutine = find(rules, GOROUTINE, arguments[0]);
        return goroutine->generation ? "a goroutine must be created once"
                                     : declare(rules, goroutine, GO_STATUS_RUNNABLE);
    case GO_EVENT_START:
        if (goroutine)
            return "a thread runs one goroutine at a time";
        thread->goroutine = find(rules, GOROUTINE, arguments[0]);
        return advance(rules, thread->goroutine, GO_STATUS_RUNNABLE, GO_STATUS_RUNNING,
                       arguments[1]);
    default:
        return goroutine ? check_goroutine_event(rules, record) : "the thread needs a goroutine";
    }
}

const char *go_rules_check(struct go_rules *rules, uint64_t generation, uint64_t thread_id,
                           const struct go_record *record)
{
    if (!rules->thread || thread_id != rules->thread_id)
        rules->thread = find(rules, THREAD, thread_id);
    rules->thread_id = thread_id;
    rules->generation = generation;
    struct resource *thread = rules->thread;
    const uint64_t *arguments = record->arguments;
    switch (record->event) {
    case GO_EVENT_STATUS:
    case GO_EVENT_PROC_STATUS:
        return check_status(rules, record);
    case GO_EVENT_UNBLOCK:
        return advance(rules, find(rules, GOROUTINE, arguments[0]), GO_STATUS_WAITING,
                       GO_STATUS_RUNNABLE, arguments[1]);
    case GO_EVENT_PROC_START:
        if (thread->proc)
            return "a thread holds one P at a time";
        thread->proc = find(rules, PROC, arguments[0]);
        return advance(rules, thread->proc, GO_PROC_IDLE, GO_PROC_RUNNING, arguments[1]);
    case GO_EVENT_SYSCALL_END_BLOCKED:
        if (!thread->goroutine)
            return "the thread needs a goroutine";
        if (thread->proc && thread->proc->status == GO_PROC_SYSCALL)
            return "a system call that blocked must have lost its P";
        return leave_thread(thread, GO_STATUS_SYSCALL, GO_STATUS_RUNNABLE);
    default:
        return thread->proc ? check_proc_event(rules, record) : "the thread needs a P";
    }
}
