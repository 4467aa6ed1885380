#include "capture/target/target.h"

#include "base/files/file.h"
#include "base/map.h"
#include "base/memory.h"
#include "capture/target/procfs.h"

#include <inttypes.h>

bool target_open(struct target *target, const struct record_options *options,
                 const sigset_t *command_mask, struct error *error)
{
    *target = (struct target){.options = options};
    VECTOR_EACH (wanted, &options->pids) {
        int32_t pid = procfs_process_of(*wanted);
        if (!pid || !procfs_is_alive(pid)) {
            error_format(error, "there is no process %" PRIu64 "; it may have ended", *wanted);
            return error_hint(error, "for a process in a container, give the PID that the host "
                                     "sees: docker inspect -f '{{.State.Pid}}' NAME");
        }
        if (!int_list_has(&target->processes, pid))
            vector_push(&target->processes.ids, pid);
    }
    if (!options->command)
        return true;
    if (!launch_prepare(&target->launch, options->command, command_mask, error))
        return false;
    if (!record_is_cpu_wide(options) && !options->pids.count)
        vector_push(&target->processes.ids, target->launch.pid);
    return true;
}

void target_free(struct target *target)
{
    launch_free(&target->launch);
    vector_free(&target->processes.ids);
    vector_free(&target->threads.ids);
}

static bool records_command(const struct target *target)
{
    return target->processes.ids.count && !target->options->pids.count;
}

/* The caller frees it. */
static char *program_of(const struct target *target, int32_t pid)
{
    return records_command(target) ? xstrdup(target->launch.program)
                                   : xasprintf("/proc/%d/exe", pid);
}

bool target_check_output(const struct target *target, const char *path, struct error *error)
{
    bool is_program = target->launch.program && file_is_same(target->launch.program, path);
    VECTOR_EACH (pid, &target->processes.ids) {
        char *program = program_of(target, *pid);
        is_program |= file_is_same(program, path);
        free(program);
    }
    if (!is_program)
        return true;
    error_format(error, "cannot write %s: it is the command", path);
    return error_hint(error, "give -o another name");
}

bool target_may_run_go(const struct target *target)
{
    bool may = !target->processes.ids.count;
    VECTOR_EACH (pid, &target->processes.ids) {
        char *path = program_of(target, *pid);
        struct error ignored;
        struct image *image = image_open(path, &ignored);
        may |= !image || image_go(image);
        image_close(image);
        free(path);
    }
    return may;
}

bool target_starts_at_exec(const struct target *target)
{
    return records_command(target) && target->launch.is_waiting;
}

bool target_locate(struct target *target, struct location *location, const char *text,
                   const char *purpose, struct error *error)
{
    struct launch *launch = &target->launch;
    if (target_starts_at_exec(target) && !launch_hold_at_exec(launch, error))
        return false;
    int32_t pid = target->processes.ids.items[0];
    bool found = locate(location, pid, text, purpose, error);
    if (location->is_final || !launch->is_held || target->is_at_entry)
        return found;
    location_free(location);
    target->is_at_entry = true;
    return launch_hold_at_entry(launch, error) && locate(location, pid, text, purpose, error);
}

size_t target_list_threads(struct target *target)
{
    struct map known = {0};
    VECTOR_EACH (tid, &target->threads.ids)
        map_set(&known, (uint32_t)*tid, 0, true);
    target->threads.ids.count = 0;
    VECTOR_EACH (pid, &target->processes.ids)
        procfs_threads(*pid, &target->threads);
    /* With the process gone, opening its first thread gives the right message. */
    if (!target->threads.ids.count)
        vector_push(&target->threads.ids,
                    target->processes.ids.count ? target->processes.ids.items[0] : -1);
    size_t fresh = 0;
    VECTOR_EACH (tid, &target->threads.ids)
        fresh += !map_get(&known, (uint32_t)*tid, 0);
    map_free(&known);
    return fresh;
}

void target_describe(const struct target *target, change_visitor *visit, void *context)
{
    if (target_starts_at_exec(target))
        return;
    struct int_list all = target->processes.ids.count ? (struct int_list){0} : procfs_processes();
    const struct int_list *processes = all.ids.count ? &all : &target->processes;
    VECTOR_EACH (pid, &processes->ids) {
        procfs_each_name(*pid, visit, context);
        procfs_each_mapping(*pid, visit, context);
    }
    vector_free(&all.ids);
}

bool target_has_ended(struct target *target)
{
    if (target->options->command)
        return launch_has_ended(&target->launch);
    VECTOR_EACH (pid, &target->processes.ids)
        if (procfs_is_alive(*pid))
            return false;
    return target->processes.ids.count != 0;
}
