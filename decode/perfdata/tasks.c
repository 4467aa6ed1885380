#include "decode/perfdata/tasks.h"

#include "base/memory.h"
#include "decode/perfdata/jit_code.h"
#include "decode/perfdata/kernel_changes.h"
#include "decode/processes.h"
#include "decode/storage.h"

struct task_record {
    uint64_t time, order;
    struct cursor body;
    uint32_t type;
    uint16_t misc;
    bool is_made_up; /* by the recorder, for something that was there before it */
};

static bool is_guest(uint16_t misc)
{
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

static bool is_kernel_change(uint32_t type)
{
    return type == PERF_RECORD_KSYMBOL || type == PERF_RECORD_TEXT_POKE;
}

/* `perf inject --jit` writes the file's mode in the place of the mapping's protection. */
static bool is_injected(const struct mmap_record *mmap)
{
    return text_starts_with(file_base_name(mmap->path), "jitted-");
}

bool task_records_add(struct task_records *tasks, const struct perf_record *record,
                      const struct perf_sample *sample)
{
    struct mmap_record mmap;
    if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) {
        if (!record_mmap(record, &mmap))
            return false;
        if (!mmap.is_code && !is_injected(&mmap))
            return true;
    } else if (is_kernel_change(record->type)) {
        if (!kernel_change_is_whole(record))
            return false;
    } else if (record->type != PERF_RECORD_COMM && record->type != PERF_RECORD_FORK &&
               record->type != PERF_USER_BUILD_ID) {
        return true;
    }
    bool has_time = sample->event && sample->event->attr.sample_type & PERF_SAMPLE_TIME;
    if (!is_guest(record->misc))
        vector_push(&tasks->list,
                    (struct task_record){sample->time, tasks->list.count, record->body,
                                         record->type, record->misc, has_time && !sample->time});
    return true;
}

static void note_build_id(struct code_files *code, const struct perf_record *record)
{
    struct build_id id;
    const char *path;
    if (!is_guest(record->misc) && record_build_id(record, &id, &path))
        code_files_expect(code, path, &id);
}

static void apply_mmap(struct recording *recording, struct code_files *code,
                       const struct perf_record *record, uint64_t time)
{
    struct mmap_record mmap;
    record_mmap(record, &mmap);
    bool is_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    if (!is_kernel && mmap.pid != PID_SHARED) {
        processes_note_thread(recording->processes, mmap.pid, mmap.tid, NULL);
        jit_code_note_mapping(recording->storage->jit, mmap.pid, mmap.path, time);
        processes_map(recording->processes, mmap.pid,
                      code_files_add(code, mmap.path, &mmap.build_id), mmap.start, mmap.size,
                      mmap.offset, time);
        return;
    }
    /* For the kernel itself, the offset is the address of a symbol. Old perf maps it from 0. */
    struct code_file *file = code_files_add_kernel(code, mmap.path, &mmap.build_id, mmap.offset);
    if (text_starts_with(mmap.path, KERNEL_CODE_NAME) && mmap.offset > mmap.start &&
        mmap.start < UINT32_MAX / 2 && mmap.offset - mmap.start < mmap.size) {
        mmap.size -= mmap.offset - mmap.start;
        mmap.start = mmap.offset;
    }
    processes_map(recording->processes, PID_SHARED, file, mmap.start, mmap.size, 0, time);
}

static void apply_comm(const struct task_records *tasks, struct recording *recording,
                       const struct task_record *record)
{
    struct cursor body = record->body;
    int32_t pid = (int32_t)cursor_u32(&body);
    int32_t tid = (int32_t)cursor_u32(&body);
    const char *name = cursor_string(&body);
    if (!pid && !tid && text_starts_with(name, PERF_EMULATED_LABEL)) {
        recording->emulated = true;
        return;
    }
    processes_note_thread(recording->processes, pid, tid, name);
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC && record->time && !tasks->ignores_time)
        processes_exec(recording->processes, pid, record->time);
}

static void apply_fork(struct recording *recording, const struct task_record *record, uint64_t time)
{
    struct cursor body = record->body;
    int32_t pid = (int32_t)cursor_u32(&body);
    int32_t parent_pid = (int32_t)cursor_u32(&body);
    int32_t tid = (int32_t)cursor_u32(&body);
    int32_t parent_tid = (int32_t)cursor_u32(&body);
    if (record->is_made_up || record->misc & PERF_RECORD_MISC_FORK_EXEC) {
        processes_note_thread(recording->processes, pid, tid, NULL);
        return;
    }
    processes_fork(recording->processes, pid, tid, parent_pid, parent_tid, time);
    if (pid != parent_pid && pid != PID_SHARED)
        jit_code_note_fork(recording->storage->jit, pid, parent_pid, time);
}

static int compare_records(const void *left, const void *right)
{
    const struct task_record *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->order, b->order);
}

void task_records_apply(struct task_records *tasks, struct recording *recording,
                        struct code_files *code)
{
    struct perf_record record;
    for (struct cursor ids = recording->perfdata->features[PERF_FEATURE_BUILD_ID];
         record_read(&ids, &record);)
        note_build_id(code, &record);
    VECTOR_EACH (task, &tasks->list)
        if (task->type == PERF_USER_BUILD_ID)
            note_build_id(code, &(struct perf_record){.misc = task->misc, .body = task->body});
    vector_sort(&tasks->list, compare_records);
    struct kernel_changes changes = {0};
    VECTOR_EACH (task, &tasks->list) {
        uint64_t time = tasks->ignores_time ? 0 : task->time;
        record = (struct perf_record){.type = task->type, .misc = task->misc, .body = task->body};
        if (task->type == PERF_RECORD_COMM)
            apply_comm(tasks, recording, task);
        else if (task->type == PERF_RECORD_FORK)
            apply_fork(recording, task, time);
        else if (is_kernel_change(task->type))
            kernel_changes_add(&changes, recording, &record, time);
        else if (task->type != PERF_USER_BUILD_ID)
            apply_mmap(recording, code, &record, time);
    }
    kernel_changes_finish(&changes, recording);
}

void task_records_free(struct task_records *tasks)
{
    vector_free(&tasks->list);
}
