#include "capture/mark/marker.h"

#include "base/memory.h"
#include "capture/mark/kept_copy.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static struct marked_process *add_process(struct marker *marker, int32_t pid)
{
    vector_push(&marker->processes, (struct marked_process){.pid = pid});
    struct marked_process *process = vector_last(&marker->processes);
    code_lock_open(&process->lock, pid);
    return process;
}

static void warn(struct marker *marker, const char *path, const struct error *cause,
                 struct warnings *warnings)
{
    kept_copy_warn(warnings, path, cause);
    marker->wants_all = false;
}

/* Marks a process whose code has been planned. */
static bool mark(struct marked_process *process, struct live_code *code, bool is_at_exec,
                 struct error *error)
{
    struct kept_copy copy;
    bool is_marked = kept_copy_keep(&copy, &code->marked, code->path, error) &&
                     (is_at_exec ? live_code_mark(code, true, error)
                                 : guardian_start(&process->guardian, code, &process->lock, error));
    if (is_marked) {
        process->path = xstrdup(copy.path);
        process->build_id = *image_build_id(code->copy);
        process->text = code->text;
        process->stubs = code->stubs;
    }
    kept_copy_free(&copy);
    return is_marked;
}

static bool is_unmarked_go(const char *path)
{
    struct error ignored;
    struct image *image = image_open(path, &ignored);
    bool is_wanted = image && kept_copy_is_wanted(image);
    image_close(image);
    return is_wanted;
}

/* The kernel gives a program no privilege if an ordinary user holds it at its exec. */
static bool check_privilege(const char *path, struct error *error)
{
    struct stat status;
    bool has_privilege = (stat(path, &status) == 0 && status.st_mode & (S_ISUID | S_ISGID)) ||
                         getxattr(path, "security.capability", NULL, 0) > 0;
    if (!has_privilege || geteuid() == 0)
        return true;
    error_format(error, "it would lose its set-user-ID, set-group-ID or capabilities");
    return error_hint(error, "run as root");
}

static bool mark_command(struct marker *marker, struct target *target, struct warnings *warnings,
                         struct error *error)
{
    struct launch *launch = &target->launch;
    struct error cause;
    marker->wants_all = true;
    if (!is_unmarked_go(launch->program))
        return true;
    if (!kept_copy_is_allowed(!target->options->no_code_cache, &cause) ||
        !check_privilege(launch->program, &cause) || !launch_trace(launch, &cause)) {
        warn(marker, launch->program, &cause, warnings);
        return true;
    }
    if (!launch_hold_at_exec(launch, error))
        return false;
    struct live_code code;
    if (!live_code_open(&code, launch->pid))
        return true;
    struct marked_process *process = add_process(marker, launch->pid);
    code_lock_is_alone(&process->lock);
    if (!live_code_plan(&code, &cause) || !mark(process, &code, true, &cause))
        warn(marker, code.path, &cause, warnings);
    live_code_free(&code);
    return true;
}

/* A process that another recorder has marked is recorded so, whatever was asked. */
static bool mark_running(struct marked_process *process, struct live_code *code,
                         const struct record_options *options, struct error *error)
{
    bool is_alone = code_lock_is_alone(&process->lock);
    if (!options->mark && !live_code_may_be_marked(code))
        return true;
    if (!live_code_plan(code, error))
        return !options->mark;
    if (live_code_is_marked(code))
        return mark(process, code, false, error);
    if (!options->mark)
        return true;
    if (!is_alone) {
        error_format(error, "another recorder is recording process %d unmarked", code->pid);
        return error_hint(error, "wait until it has finished");
    }
    return kept_copy_is_allowed(!options->no_code_cache, error) &&
           mark(process, code, false, error);
}

static void attach(struct marker *marker, int32_t pid, const struct record_options *options,
                   struct warnings *warnings)
{
    struct marked_process *process = add_process(marker, pid);
    bool has_turn = code_lock_take_turn(&process->lock);
    struct live_code code;
    struct error cause;
    if (live_code_open(&code, pid)) {
        if (!has_turn)
            error_format(&cause, "another recorder is still changing the code of process %d", pid);
        if (!has_turn || !mark_running(process, &code, options, &cause))
            warn(marker, code.path, &cause, warnings);
        live_code_free(&code);
    }
    code_lock_end_turn(&process->lock);
}

bool marker_start(struct marker *marker, struct target *target, struct warnings *warnings,
                  struct error *error)
{
    const struct record_options *options = target->options;
    /* A filter leaves the scheduler out of the trace. */
    if (target_starts_at_exec(target))
        return options->no_mark || options->filters.count ||
               mark_command(marker, target, warnings, error);
    VECTOR_EACH (pid, &target->processes.ids)
        attach(marker, *pid, options, warnings);
    return true;
}

void marker_rename(const struct marker *marker, struct process_change *change)
{
    struct perf_mapping *mapping = &change->mapping;
    VECTOR_EACH (process, &marker->processes) {
        if (!process->path || process->pid != change->origin.pid ||
            change->type != PERF_RECORD_MMAP2)
            continue;
        if (process->stubs.size && mapping->start == process->stubs.start)
            mapping->offset = process->stubs.offset;
        else if (mapping->start - process->text.start >= process->text.size)
            continue;
        mapping->path = process->path;
        mapping->build_id = process->build_id;
    }
}

void marker_note_unmarked(struct marker *marker, const char *path, struct warnings *warnings)
{
    if (!path || !marker->wants_all)
        return;
    struct error cause;
    error_format(&cause, "the command started it, and only the command itself is marked");
    error_add_hint(&cause, "put a wrapper before 'backtrail record', attach with --mark -p, or run "
                           "a copy made with 'backtrail mark'");
    warn(marker, path, &cause, warnings);
}

void marker_finish(struct marker *marker, struct warnings *warnings)
{
    VECTOR_EACH (process, &marker->processes) {
        struct error cause;
        if (!guardian_finish(&process->guardian, &cause))
            warnings_add(warnings, "that does it no harm; the next 'record -p' restores it",
                         "process %d stays marked: %s", process->pid, cause.message);
        code_lock_close(&process->lock);
        free(process->path);
    }
    vector_free(&marker->processes);
}
