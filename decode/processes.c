#include "decode/processes.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/sorted.h"
#include "decode/recording.h"

/* From one fork or exec of a process to the next. */
struct life {
    uint64_t start;
    struct address_space *space;
};

struct process {
    VECTOR(struct life) lives;
};

struct thread {
    int32_t pid, parent_tid;
    const char *name;
    uint64_t birth; /* 0 if it was there before the recording */
};

struct processes {
    struct address_space *placed, *shared;
    VECTOR(struct image *) adopted;
    VECTOR(struct process) list;
    VECTOR(struct address_space *) spaces; /* of all lives, each after its parent's */
    VECTOR(struct thread) threads;
    struct map by_pid, by_tid; /* an index, plus 1 */
};

struct processes *processes_new(void)
{
    struct processes *processes = xcalloc(1, sizeof *processes);
    processes->placed = address_space_new(NULL, NULL, 0);
    processes->shared = address_space_new(NULL, NULL, 0);
    address_space_put_under(processes->shared, processes->placed);
    return processes;
}

void processes_free(struct processes *processes)
{
    if (!processes)
        return;
    VECTOR_EACH (process, &processes->list)
        vector_free(&process->lives);
    VECTOR_EACH (space, &processes->spaces)
        address_space_free(*space);
    vector_free(&processes->spaces);
    VECTOR_EACH (image, &processes->adopted)
        image_close(*image);
    address_space_free(processes->placed);
    address_space_free(processes->shared);
    vector_free(&processes->adopted);
    vector_free(&processes->list);
    vector_free(&processes->threads);
    map_free(&processes->by_pid);
    map_free(&processes->by_tid);
    free(processes);
}

void processes_place_image(struct processes *processes, const struct image *image, uint64_t bias)
{
    address_space_map_image(processes->placed, image, bias);
}

void processes_seal_placed(struct processes *processes)
{
    address_space_seal(processes->placed);
}

void processes_adopt_image(struct processes *processes, struct image *image, uint64_t bias)
{
    vector_push(&processes->adopted, image);
    address_space_map_image(processes->shared, image, bias);
}

static struct process *find_process(const struct processes *processes, int32_t pid)
{
    uint64_t number = map_get(&processes->by_pid, (uint32_t)pid, 0);
    return number ? &processes->list.items[number - 1] : NULL;
}

static struct address_space *latest_space(const struct processes *processes, int32_t pid)
{
    struct process *process = find_process(processes, pid);
    return process ? vector_last(&process->lives)->space : NULL;
}

static struct address_space *begin_life(struct processes *processes, int32_t pid,
                                        const struct address_space *parent, uint64_t time)
{
    if (!find_process(processes, pid)) {
        vector_push(&processes->list, (struct process){0});
        map_set(&processes->by_pid, (uint32_t)pid, 0, processes->list.count);
    }
    struct address_space *space = address_space_new(processes->shared, parent, time);
    address_space_put_under(space, processes->placed);
    vector_push(&processes->spaces, space);
    struct process *process = find_process(processes, pid);
    vector_push(&process->lives, (struct life){time, space});
    return space;
}

void processes_map(struct processes *processes, int32_t pid, struct code_file *file, uint64_t start,
                   uint64_t size, uint64_t offset, uint64_t time)
{
    struct address_space *space =
        pid == PID_SHARED ? processes->shared : latest_space(processes, pid);
    if (!space)
        space = begin_life(processes, pid, NULL, 0);
    address_space_map_file(space, file, start, size, offset, time);
}

void processes_keep_image(struct processes *processes, struct image *image)
{
    vector_push(&processes->adopted, image);
}

static struct address_space *space_at(const struct process *process, uint64_t time)
{
    size_t begun = COUNT_UP_TO(&process->lives, start, time);
    return process->lives.items[begun ? begun - 1 : 0].space;
}

struct address_space *processes_space(struct processes *processes, int32_t pid, uint64_t time)
{
    if (pid == PID_SHARED)
        return processes->shared;
    const struct process *process = find_process(processes, pid);
    return process ? space_at(process, time) : begin_life(processes, pid, NULL, 0);
}

void processes_exec(struct processes *processes, int32_t pid, uint64_t time)
{
    struct address_space *old = latest_space(processes, pid);
    struct address_space *space = begin_life(processes, pid, NULL, time);
    if (old)
        address_space_set_successor(old, space, time);
}

static struct thread *find_thread(const struct processes *processes, int32_t tid)
{
    uint64_t number = map_get(&processes->by_tid, (uint32_t)tid, 0);
    return number ? &processes->threads.items[number - 1] : NULL;
}

void processes_note_thread(struct processes *processes, int32_t pid, int32_t tid, const char *name)
{
    if (pid < 0 || tid < 0)
        return;
    struct thread *thread = find_thread(processes, tid);
    if (!thread) {
        vector_push(&processes->threads, (struct thread){0});
        map_set(&processes->by_tid, (uint32_t)tid, 0, processes->threads.count);
        thread = vector_last(&processes->threads);
    }
    thread->pid = pid;
    if (name)
        thread->name = name;
}

void processes_fork(struct processes *processes, int32_t pid, int32_t tid, int32_t parent_pid,
                    int32_t parent_tid, uint64_t time)
{
    const struct thread *parent = find_thread(processes, parent_tid);
    processes_note_thread(processes, pid, tid, parent ? parent->name : NULL);
    struct thread *thread = find_thread(processes, tid);
    if (thread && !thread->birth) {
        thread->birth = time;
        thread->parent_tid = parent_tid;
    }
    if (pid == tid && pid != parent_pid)
        begin_life(processes, pid, latest_space(processes, parent_pid), time);
}

void processes_seal(struct processes *processes)
{
    address_space_seal(processes->shared);
    VECTOR_EACH (space, &processes->spaces)
        address_space_seal(*space);
}

struct image *const *processes_images(const struct processes *processes, size_t *count)
{
    *count = processes->adopted.count;
    return processes->adopted.items;
}

size_t processes_count(const struct processes *processes)
{
    return processes->list.count;
}

size_t processes_thread_count(const struct processes *processes)
{
    return processes->threads.count;
}

const struct address_space *recording_space(const struct recording *recording, int32_t pid,
                                            uint64_t time)
{
    const struct processes *processes = recording->processes;
    const struct process *process = find_process(processes, pid);
    if (!process && pid < 0 && processes->list.count == 1)
        process = processes->list.items;
    return process ? space_at(process, time) : processes->shared;
}

const char *recording_thread_name(const struct recording *recording, int32_t tid)
{
    const struct thread *thread = find_thread(recording->processes, tid);
    return thread ? thread->name : NULL;
}

bool recording_has_thread(const struct recording *recording, int32_t tid)
{
    return find_thread(recording->processes, tid);
}

int32_t recording_thread_pid(const struct recording *recording, int32_t tid)
{
    const struct thread *thread = find_thread(recording->processes, tid);
    return thread ? thread->pid : tid;
}

int32_t recording_thread_parent(const struct recording *recording, int32_t tid)
{
    const struct thread *thread = find_thread(recording->processes, tid);
    return thread ? thread->parent_tid : 0;
}

bool recording_thread_birth(const struct recording *recording, int32_t tid, uint64_t *time)
{
    const struct thread *thread = find_thread(recording->processes, tid);
    if (!thread || !thread->birth)
        return false;
    *time = thread->birth;
    return true;
}
