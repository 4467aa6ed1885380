#include "capture/emulate/tasks.h"

#include "base/memory.h"

#include <sys/mman.h>

struct task {
    bool is_alive;
    const char *name;
    int32_t parent_pid, parent_tid;
    VECTOR(struct perf_mapping) mappings; /* in the first task of a program */
};

struct tasks {
    const struct journal *journal;
    struct run_files *files;
    struct perf_writer *writer;
    struct task *all; /* by the number of the log */
};

struct tasks *tasks_new(const struct journal *journal, struct run_files *files,
                        struct perf_writer *writer)
{
    struct tasks *tasks = xmalloc(sizeof *tasks);
    *tasks =
        (struct tasks){journal, files, writer, xcalloc(journal->threads.count, sizeof *tasks->all)};
    return tasks;
}

void tasks_free(struct tasks *tasks)
{
    for (size_t i = 0; i < tasks->journal->threads.count; i++)
        vector_free(&tasks->all[i].mappings);
    free(tasks->all);
    free(tasks);
}

static void write_mapping(struct tasks *tasks, const struct perf_origin *origin,
                          const struct perf_mapping *mapping)
{
    perf_writer_mmap(tasks->writer, origin, mapping);
    perf_writer_build_id(tasks->writer, mapping->path, &mapping->build_id, false);
    jit_keeper_note(&tasks->files->jit, &(struct process_change){.type = PERF_RECORD_MMAP2,
                                                                 .origin = *origin,
                                                                 .mapping = *mapping});
}

static void add_mapping(struct tasks *tasks, struct task *process, const struct perf_origin *origin,
                        struct perf_mapping mapping)
{
    vector_push(&process->mappings, mapping);
    if (origin)
        write_mapping(tasks, origin, &mapping);
}

static struct perf_mapping mapping_of(const struct note_map *note, const struct run_file *file)
{
    struct perf_mapping mapping = {
        .start = note->start,
        .size = note->size,
        .offset = note->offset,
        .major = note->major,
        .minor = note->minor,
        .inode = note->inode,
        .protection = note->protection,
        .flags = MAP_PRIVATE,
        .path = *note->path ? note->path : "//anon",
    };
    if (file && file->image) {
        mapping.path = file->path;
        mapping.build_id = file->identity.build_id;
        mapping.major = file->identity.major;
        mapping.minor = file->identity.minor;
        mapping.inode = file->identity.inode;
    }
    return mapping;
}

/* The note gives one address of the file; its program headers give the rest. */
static void add_image(struct tasks *tasks, struct task *process, const struct perf_origin *origin,
                      const struct note_map *note)
{
    enum {
        PAGE = 4096
    };
    VECTOR_EACH (known, &process->mappings)
        if (note->start - known->start < known->size)
            return;
    const struct run_file *file = run_files_of(tasks->files, note);
    if (!file || !file->image) {
        add_mapping(tasks, process, origin, mapping_of(note, file));
        return;
    }
    size_t count;
    const struct image_segment *segments = image_segments(file->image, &count);
    uint64_t bias = 0;
    for (size_t i = 0; i < count; i++)
        if (segments[i].executable && note->offset - segments[i].offset < segments[i].size)
            bias = note->start - (note->offset - segments[i].offset) - segments[i].address;
    for (size_t i = 0; i < count; i++) {
        uint64_t lead = segments[i].address % PAGE;
        struct perf_mapping mapping = mapping_of(note, file);
        mapping.start = bias + segments[i].address - lead;
        mapping.size = (lead + segments[i].size + PAGE - 1) / PAGE * PAGE;
        mapping.offset = segments[i].offset - lead;
        if (segments[i].executable)
            add_mapping(tasks, process, origin, mapping);
    }
}

static void begin_task(struct tasks *tasks, struct task *task, const struct note_start *start,
                       const struct perf_origin *origin)
{
    task->is_alive = true;
    task->parent_pid = task->parent_tid = start->pid;
    if (start->parent >= tasks->journal->threads.count)
        return;
    const struct journal_thread *parent = &tasks->journal->threads.items[start->parent];
    if (!parent->start)
        return;
    task->name = tasks->all[start->parent].name;
    task->parent_pid = parent->start->pid;
    task->parent_tid = parent->start->tid;
    if (start->reason == START_FORK)
        VECTOR_EACH (mapping, &tasks->all[parent->process].mappings)
            vector_push(&task->mappings, *mapping);
    if (!origin)
        return;
    perf_writer_task(tasks->writer, origin, PERF_RECORD_FORK, task->parent_pid, task->parent_tid);
    jit_keeper_note(&tasks->files->jit, &(struct process_change){.type = PERF_RECORD_FORK,
                                                                 .origin = *origin,
                                                                 .parent_pid = task->parent_pid});
}

void tasks_follow(struct tasks *tasks, const struct step *step, const struct perf_origin *origin)
{
    struct task *task = &tasks->all[step->thread - tasks->journal->threads.items];
    struct task *process = &tasks->all[step->thread->process];
    const void *note = step->note;
    if (step->kind == STEP_EXIT) {
        task->is_alive = false;
        if (origin && !step->thread->is_replaced)
            perf_writer_task(tasks->writer, origin, PERF_RECORD_EXIT, task->parent_pid,
                             task->parent_tid);
    } else if (step->note->kind == NOTE_START) {
        begin_task(tasks, task, note, origin);
    } else if (step->note->kind == NOTE_NAME) {
        bool is_exec = !task->name;
        task->name = ((const struct note_name *)note)->name;
        if (origin)
            perf_writer_comm(tasks->writer, origin, task->name, is_exec);
    } else if (step->note->kind == NOTE_IMAGE) {
        add_image(tasks, process, origin, note);
    } else if (step->note->kind == NOTE_MAP) {
        add_mapping(tasks, process, origin, mapping_of(note, run_files_of(tasks->files, note)));
    }
}

void tasks_describe(struct tasks *tasks)
{
    struct map described = {0};
    for (size_t i = 0; i < tasks->journal->threads.count; i++) {
        const struct journal_thread *thread = &tasks->journal->threads.items[i];
        if (!tasks->all[i].is_alive || !tasks->all[i].name)
            continue;
        struct perf_origin origin = {.pid = thread->start->pid, .tid = thread->start->tid};
        perf_writer_comm(tasks->writer, &origin, tasks->all[i].name, false);
        if (!map_get(&described, thread->process, 0))
            VECTOR_EACH (mapping, &tasks->all[thread->process].mappings)
                write_mapping(tasks, &origin, mapping);
        map_set(&described, thread->process, 0, 1);
    }
    map_free(&described);
}
