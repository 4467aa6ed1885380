#include "capture/target/procfs.h"

#include "base/text.h"
#include "capture/system/system_file.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

static void append_numbers(struct name_list names, struct int_list *list)
{
    VECTOR_EACH (name, &names.names) {
        uint64_t id;
        if (text_parse_number(*name, &id))
            vector_push(&list->ids, (int32_t)id);
    }
    name_list_free(&names);
}

struct int_list procfs_processes(void)
{
    struct int_list processes = {0};
    append_numbers(system_folder_list("/proc"), &processes);
    return processes;
}

void procfs_threads(int32_t pid, struct int_list *threads)
{
    append_numbers(system_folder_list("/proc/%d/task", pid), threads);
}

static char *status_field(uint64_t tid, const char *key)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/status", tid);
    return system_file_field(path, key);
}

int32_t procfs_status_number(int64_t tid, const char *key)
{
    char *text = status_field((uint64_t)tid, key);
    int32_t number = (int32_t)strtol(text, NULL, 10);
    free(text);
    return number;
}

int32_t procfs_process_of(uint64_t tid)
{
    return procfs_status_number((int64_t)tid, "Tgid");
}

bool procfs_is_alive(int32_t pid)
{
    char *state = status_field((uint64_t)pid, "State");
    bool first_thread_runs = *state && !strchr("ZX", *state);
    free(state);
    return first_thread_runs || procfs_status_number(pid, "Threads") > 1;
}

bool procfs_is_running(int32_t pid)
{
    enum {
        FLAGS_FIELD = 7, /* counted from the name */
        FLAG_EXITING = 4
    };
    char *text = system_file_text("/proc/%d/stat", pid);
    const char *field = text ? strrchr(text, ')') : NULL;
    for (int i = 0; i < FLAGS_FIELD && field; i++)
        field = strchr(field + 1, ' ');
    bool is_running = field && !(strtoul(field, NULL, 10) & FLAG_EXITING);
    free(text);
    return is_running;
}

uint64_t procfs_entry_point(int32_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/auxv", pid);
    struct buffer bytes = {0};
    system_file_append(&bytes, path);
    uint64_t entry = 0;
    for (struct cursor pairs = cursor_of(bytes.bytes, bytes.size); pairs.left && !entry;) {
        uint64_t type = cursor_u64(&pairs), value = cursor_u64(&pairs);
        entry = type == AT_ENTRY ? value : 0;
    }
    buffer_free(&bytes);
    return entry;
}

/* Parses "start-end r-xp offset major:minor inode path". Returns false unless it is code. */
static bool parse_mapping(char *line, struct perf_mapping *mapping)
{
    mapping->start = strtoull(line, &line, 16);
    if (*line != '-')
        return false;
    mapping->size = strtoull(line + 1, &line, 16) - mapping->start;
    if (strlen(line) < 5 || line[3] != 'x')
        return false;
    mapping->protection =
        PROT_EXEC | (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0);
    mapping->flags = line[4] == 's' ? MAP_SHARED : MAP_PRIVATE;
    mapping->offset = strtoull(line + 5, &line, 16);
    mapping->major = (uint32_t)strtoul(line, &line, 16);
    mapping->minor = (uint32_t)strtoul(line + (*line == ':'), &line, 16);
    mapping->inode = strtoull(line, &line, 10);
    line += strspn(line, " ");
    mapping->path = *line ? line : "//anon";
    return true;
}

void procfs_each_mapping(int32_t pid, change_visitor *visit, void *context)
{
    char *text = system_file_text("/proc/%d/maps", pid);
    for (char *rest = text; rest;) {
        struct process_change change = {.type = PERF_RECORD_MMAP2,
                                        .origin = {.pid = pid, .tid = pid}};
        if (parse_mapping(strsep(&rest, "\n"), &change.mapping))
            visit(context, &change);
    }
    free(text);
}

bool procfs_has_mapped(int32_t pid, uint64_t start, uint64_t size)
{
    char *text = system_file_text("/proc/%d/maps", pid);
    bool overlaps = false;
    for (char *rest = text; rest && !overlaps;) {
        char *line = strsep(&rest, "\n");
        uint64_t first = strtoull(line, &line, 16);
        overlaps = *line == '-' && first < start + size && start < strtoull(line + 1, NULL, 16);
    }
    free(text);
    return overlaps;
}

void procfs_visit_name(int32_t pid, int32_t tid, change_visitor *visit, void *context)
{
    char *name = system_file_text("/proc/%d/task/%d/comm", pid, tid);
    if (!name)
        return;
    struct process_change change = {.type = PERF_RECORD_COMM, .origin = {.pid = pid, .tid = tid}};
    snprintf(change.name, sizeof change.name, "%s", name);
    free(name);
    visit(context, &change);
}

void procfs_each_name(int32_t pid, change_visitor *visit, void *context)
{
    struct int_list threads = {0};
    procfs_threads(pid, &threads);
    VECTOR_EACH (tid, &threads.ids)
        procfs_visit_name(pid, *tid, visit, context);
    vector_free(&threads.ids);
}
