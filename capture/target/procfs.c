#include "capture/target/procfs.h"

#include "base/memory.h"
#include "base/text.h"
#include "capture/system_file.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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

static int32_t status_number(uint64_t tid, const char *key)
{
    char *text = status_field(tid, key);
    int32_t number = (int32_t)strtol(text, NULL, 10);
    free(text);
    return number;
}

int32_t procfs_process_of(uint64_t tid)
{
    return status_number(tid, "Tgid");
}

bool procfs_is_alive(int32_t pid)
{
    char *state = status_field((uint64_t)pid, "State");
    bool first_thread_runs = *state && !strchr("ZX", *state);
    free(state);
    return first_thread_runs || status_number((uint64_t)pid, "Threads") > 1;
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

static struct short_text descriptor_path(int descriptor)
{
    struct short_text path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

bool mapped_elf_adopt(struct mapped_elf *elf, int descriptor)
{
    struct error ignored;
    elf->descriptor = descriptor;
    elf->image = descriptor < 0 ? NULL : image_open(descriptor_path(descriptor).text, &ignored);
    if (!elf->image)
        mapped_elf_close(elf);
    return elf->image != NULL;
}

void mapped_elf_close(struct mapped_elf *elf)
{
    image_close(elf->image);
    if (elf->descriptor >= 0)
        close(elf->descriptor);
    *elf = (struct mapped_elf){NULL, -1};
}

/* Frees `path`. The device is not compared: overlayfs and btrfs report another one to stat. */
static bool try_path(struct mapped_elf *elf, const struct perf_mapping *mapping, char *path)
{
    const struct build_id *wanted = &mapping->build_id;
    /* O_PATH, since the process may have put a device or a FIFO there. */
    int handle = open(path, O_PATH | O_CLOEXEC);
    free(path);
    if (handle < 0)
        return false;
    struct stat status;
    bool opened = fstat(handle, &status) == 0 && S_ISREG(status.st_mode) &&
                  (wanted->size || status.st_ino == mapping->inode) &&
                  mapped_elf_adopt(elf, open(descriptor_path(handle).text, O_RDONLY | O_CLOEXEC));
    close(handle);
    if (opened && wanted->size) {
        const struct build_id *found = image_build_id(elf->image);
        opened = found->size == wanted->size && !memcmp(found->bytes, wanted->bytes, found->size);
        if (!opened)
            mapped_elf_close(elf);
    }
    return opened;
}

bool mapped_elf_open(struct mapped_elf *elf, int32_t pid, const struct perf_mapping *mapping,
                     const struct int_list *roots)
{
    const char *path = mapping->path;
    if (path[0] != '/' || path[1] == '/')
        return false;
    if (try_path(elf, mapping, xasprintf("/proc/%d/root%s", pid, path)) ||
        try_path(elf, mapping,
                 xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
                           mapping->start + mapping->size)) ||
        try_path(elf, mapping, xasprintf("/proc/%d/exe", pid)))
        return true;
    for (size_t i = 0; roots && i < roots->ids.count; i++)
        if (try_path(elf, mapping, xasprintf("/proc/self/fd/%d%s", roots->ids.items[i], path)))
            return true;
    return try_path(elf, mapping, xstrdup(path));
}
