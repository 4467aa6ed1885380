#include "capture/flight/process_log.h"

#include "base/memory.h"

enum {
    MAX_RECENT = 32768
};

struct logged_change {
    struct process_change change; /* it owns its path */
    uint64_t sequence;
};

struct logged_process {
    VECTOR(struct perf_mapping) mappings; /* oldest first; they own their paths */
    VECTOR(struct process_change) names;  /* one for each thread */
    struct map threads;                   /* tid -> its place in `names`, from 1 */
};

static void free_path(const struct perf_mapping *mapping)
{
    free((char *)mapping->path);
}

static struct logged_process *find_process(const struct process_log *log, int32_t pid)
{
    return map_get_pointer(&log->processes, (uint32_t)pid, 0);
}

static struct logged_process *need_process(struct process_log *log, int32_t pid)
{
    struct logged_process *process = find_process(log, pid);
    if (!process) {
        process = xcalloc(1, sizeof *process);
        map_set_pointer(&log->processes, (uint32_t)pid, 0, process);
    }
    return process;
}

static void free_process(struct logged_process *process)
{
    if (!process)
        return;
    VECTOR_EACH (mapping, &process->mappings)
        free_path(mapping);
    vector_free(&process->mappings);
    vector_free(&process->names);
    map_free(&process->threads);
    free(process);
}

static void remove_process(struct process_log *log, int32_t pid)
{
    free_process(find_process(log, pid));
    map_set(&log->processes, (uint32_t)pid, 0, 0);
}

static void add_mapping(struct logged_process *process, struct perf_mapping mapping)
{
    mapping.path = xstrdup(mapping.path);
    vector_push(&process->mappings, mapping);
}

/* The kernel reports no unmapping, so a mapping goes only when another covers it. */
static void replace_mappings(struct logged_process *process, const struct perf_mapping *mapping)
{
    size_t kept = 0;
    VECTOR_EACH (old, &process->mappings) {
        if (old->start >= mapping->start &&
            old->start + old->size <= mapping->start + mapping->size)
            free_path(old);
        else
            process->mappings.items[kept++] = *old;
    }
    process->mappings.count = kept;
    add_mapping(process, *mapping);
}

static void set_name(struct process_log *log, const struct perf_origin *thread, const char *name)
{
    struct logged_process *process = need_process(log, thread->pid);
    struct process_change change = {.type = PERF_RECORD_COMM,
                                    .origin = {.pid = thread->pid, .tid = thread->tid}};
    memcpy(change.name, name, sizeof change.name);
    uint64_t place = map_get(&process->threads, (uint32_t)thread->tid, 0);
    if (place) {
        process->names.items[place - 1] = change;
        return;
    }
    vector_push(&process->names, change);
    map_set(&process->threads, (uint32_t)thread->tid, 0, process->names.count);
}

static void fold_fork(struct process_log *log, const struct process_change *change)
{
    bool is_process = change->origin.pid != change->parent_pid;
    if (is_process)
        remove_process(log, change->origin.pid);
    const struct logged_process *parent = find_process(log, change->parent_pid);
    uint64_t place = parent ? map_get(&parent->threads, (uint32_t)change->parent_tid, 0) : 0;
    set_name(log, &change->origin, place ? parent->names.items[place - 1].name : change->name);
    if (is_process && parent)
        VECTOR_EACH (mapping, &parent->mappings)
            add_mapping(need_process(log, change->origin.pid), *mapping);
}

static void fold_exit(struct process_log *log, const struct perf_origin *thread)
{
    struct logged_process *process = find_process(log, thread->pid);
    if (!process)
        return;
    uint64_t place = map_get(&process->threads, (uint32_t)thread->tid, 0);
    if (place) {
        struct process_change last = process->names.items[--process->names.count];
        process->names.items[place - 1] = last;
        map_set(&process->threads, (uint32_t)last.origin.tid, 0, place);
        map_set(&process->threads, (uint32_t)thread->tid, 0, 0);
    }
    if (!process->names.count)
        remove_process(log, thread->pid);
}

static void fold(struct process_log *log, const struct process_change *change)
{
    if (change->type == PERF_RECORD_MMAP2) {
        replace_mappings(need_process(log, change->origin.pid), &change->mapping);
    } else if (change->type == PERF_RECORD_COMM) {
        if (change->is_exec)
            remove_process(log, change->origin.pid);
        set_name(log, &change->origin, change->name);
    } else if (change->type == PERF_RECORD_FORK) {
        fold_fork(log, change);
    } else {
        fold_exit(log, &change->origin);
    }
    log->folded_until = GREATER(log->folded_until, change->origin.time);
}

static int compare_changes(const void *left, const void *right)
{
    const struct logged_change *a = left, *b = right;
    uint64_t time = a->change.origin.time, other = b->change.origin.time;
    return time != other ? COMPARE(time, other) : COMPARE(a->sequence, b->sequence);
}

static void fold_oldest(struct process_log *log, size_t most, uint64_t before)
{
    vector_sort(&log->recent, compare_changes);
    struct logged_change *changes = log->recent.items;
    size_t count = 0;
    for (; count < LESSER(most, log->recent.count); count++) {
        if (changes[count].change.origin.time >= before)
            break;
        fold(log, &changes[count].change);
        free_path(&changes[count].change.mapping);
    }
    log->recent.count -= count;
    if (count)
        memmove(changes, changes + count, log->recent.count * sizeof *changes);
}

void process_log_add(struct process_log *log, const struct process_change *change)
{
    struct logged_change logged = {*change, log->added++};
    if (change->mapping.path)
        logged.change.mapping.path = xstrdup(change->mapping.path);
    vector_push(&log->recent, logged);
    if (log->recent.count >= MAX_RECENT)
        fold_oldest(log, MAX_RECENT / 2, UINT64_MAX);
}

static void replay_process(const struct logged_process *process, int32_t pid, change_visitor *visit,
                           void *context)
{
    VECTOR_EACH (name, &process->names)
        visit(context, name);
    VECTOR_EACH (mapping, &process->mappings) {
        struct perf_origin origin = {.pid = pid, .tid = mapping->is_kernel ? 0 : pid};
        visit(context, &(struct process_change){
                           .type = PERF_RECORD_MMAP2, .origin = origin, .mapping = *mapping});
    }
}

void process_log_replay(struct process_log *log, uint64_t start, change_visitor *visit,
                        void *context)
{
    fold_oldest(log, SIZE_MAX, GREATER(start, 1));
    for (size_t i = 0; i < log->processes.capacity; i++) {
        const struct map_entry *entry = &log->processes.entries[i];
        if (entry->value)
            replay_process((void *)(uintptr_t)entry->value, (int32_t)entry->key, visit, context);
    }
    VECTOR_EACH (logged, &log->recent)
        visit(context, &logged->change);
}

void process_log_free(struct process_log *log)
{
    for (size_t i = 0; i < log->processes.capacity; i++)
        free_process((void *)(uintptr_t)log->processes.entries[i].value);
    VECTOR_EACH (logged, &log->recent)
        free_path(&logged->change.mapping);
    map_free(&log->processes);
    vector_free(&log->recent);
}
