#include "capture/mark/live_code.h"

#include "base/memory.h"
#include "capture/mark/kept_copy.h"
#include "capture/mark/tracee.h"
#include "capture/target/code_copier.h"
#include "capture/target/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ptrace.h>
#include <unistd.h>

static void add_mapping(void *context, struct process_change *change)
{
    struct live_code *code = context;
    change->mapping.path = xstrdup(change->mapping.path);
    vector_push(&code->mappings, change->mapping);
}

static const struct perf_mapping *mapping_at(const struct live_code *code, uint64_t address)
{
    VECTOR_EACH (mapping, &code->mappings)
        if (address - mapping->start < mapping->size)
            return mapping;
    return NULL;
}

static const struct image_segment *text_segment(const struct live_code *code)
{
    size_t count;
    const struct image_segment *segments = image_segments(code->original.image, &count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].executable && segments[i].offset - code->text.offset < code->text.size)
            return &segments[i];
    return NULL;
}

bool live_code_open(struct live_code *code, int32_t pid)
{
    *code = (struct live_code){.pid = pid, .memory = -1};
    procfs_each_mapping(pid, add_mapping, code);
    const struct perf_mapping *text = mapping_at(code, procfs_entry_point(pid));
    const struct image_segment *segment = NULL;
    if (text && mapped_elf_open(&code->original, pid, text, NULL)) {
        code->text = *text;
        code->path = xstrdup(text->path);
        image_rename(code->original.image, code->path);
        segment = kept_copy_is_wanted(code->original.image) ? text_segment(code) : NULL;
    }
    if (!segment) {
        live_code_free(code);
        return false;
    }
    code->bias = text->start + (segment->offset - text->offset) - segment->address;
    return true;
}

static void forget_plan(struct live_code *code)
{
    image_close(code->copy);
    code->copy = NULL;
    marked_copy_free(&code->marked);
}

void live_code_free(struct live_code *code)
{
    forget_plan(code);
    if (code->original.image)
        mapped_elf_close(&code->original);
    if (code->memory >= 0)
        close(code->memory);
    VECTOR_EACH (mapping, &code->mappings)
        free((char *)mapping->path);
    vector_free(&code->mappings);
    free(code->path);
    *code = (struct live_code){.memory = -1};
}

bool live_code_may_be_marked(const struct live_code *code)
{
    VECTOR_EACH (mapping, &code->mappings)
        if (strcmp(mapping->path, "//anon") == 0)
            return true;
    return false;
}

static bool explain(const struct live_code *code, const char *action, struct error *error)
{
    int failure = errno;
    int32_t tracer = procfs_status_number(code->pid, "TracerPid");
    if (failure == ETIMEDOUT) {
        error_format(error, "a thread of process %d does not stop", code->pid);
        return error_hint(error, "it may be frozen, or waiting for a disk; try again later");
    }
    if (failure == EPERM && tracer && tracer != getpid()) {
        error_format(error, "process %d is traced by process %d", code->pid, tracer);
        return error_hint(error, "detach that debugger first");
    }
    error_format(error, "cannot %s process %d: %s", action, code->pid, strerror(failure));
    return error_hint(error, "marking needs a debugger's permission: run as root, or record a "
                             "copy made with 'backtrail mark'");
}

/* Whether the process holds the bytes that `image` has in `range`. With `allows_zeros`, any of them
 * may not have been written yet. */
static bool holds(const struct live_code *code, const struct image *image, struct code_range range,
                  bool allows_zeros)
{
    struct cursor wanted = image_bytes_at(image, range.address);
    uint8_t *found = xcalloc(1, range.size);
    bool is_same = wanted.left >= range.size &&
                   pread(code->memory, found, range.size, (off_t)(range.address + code->bias)) ==
                       (ssize_t)range.size;
    for (size_t i = 0; is_same && i < range.size; i++)
        is_same = found[i] == wanted.at[i] || (allows_zeros && !found[i]);
    free(found);
    return is_same;
}

static bool write_from(const struct live_code *code, const struct image *image,
                       struct code_range range)
{
    return pwrite(code->memory, image_bytes_at(image, range.address).at, range.size,
                  (off_t)(range.address + code->bias)) == (ssize_t)range.size;
}

/* Stubs that follow the text begin in its last page. */
static bool plan_for(struct live_code *code, enum stub_place place, struct error *error)
{
    forget_plan(code);
    struct buffer *file = &code->marked.file;
    if (!mark_image_for_memory(code->original.image, place, &code->marked, error) ||
        !(code->copy = image_from_elf(code->path, cursor_of(file->bytes, file->size), error)))
        return false;
    struct code_range stubs = code->marked.stubs;
    uint64_t start = stubs.address + code->bias, end = start + stubs.size;
    uint64_t first = GREATER(start, code->text.start + code->text.size);
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t offset = (uint64_t)(image_bytes_at(code->copy, stubs.address).at - file->bytes);
    code->stubs = code->text;
    code->stubs.start = first;
    code->stubs.size = end > first ? (end - first + page - 1) / page * page : 0;
    code->stubs.offset = offset + (first - start);
    const struct perf_mapping *there = mapping_at(code, first);
    code->has_stubs =
        !code->stubs.size ||
        (there && there->start == first && there->size == code->stubs.size && !there->inode &&
         holds(code, code->copy, (struct code_range){first - code->bias, end - first}, true));
    return true;
}

bool live_code_plan(struct live_code *code, struct error *error)
{
    char *path = xasprintf("/proc/%d/mem", code->pid);
    code->memory = open(path, O_RDWR | O_CLOEXEC);
    free(path);
    if (code->memory < 0)
        return explain(code, "open the memory of", error);
    /* Far stubs are out of the way of a C library's heap, unless that has grown as far. */
    static const enum stub_place places[] = {STUBS_FAR, STUBS_NEAR};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!plan_for(code, places[i], error))
            return false;
        if (code->has_stubs || !procfs_has_mapped(code->pid, code->stubs.start, code->stubs.size))
            return true;
    }
    error_format(error, "process %d has no free addresses for the stubs", code->pid);
    return error_hint(error, "record a copy made with 'backtrail mark'");
}

bool live_code_is_marked(const struct live_code *code)
{
    VECTOR_EACH (change, &code->marked.changes)
        if (code->has_stubs && holds(code, code->copy, *change, false))
            return true;
    return false;
}

/* A recorder that was killed may have left a slot in use, so only an untouched one will do. */
static uint64_t slot_in(const struct live_code *code, const struct perf_mapping *mapping,
                        uint64_t lowest, struct cursor file)
{
    for (uint64_t slot = mapping->start + mapping->size - TRACEE_SLOT_SIZE; slot >= lowest;
         slot -= TRACEE_SLOT_SIZE) {
        uint8_t found[TRACEE_SLOT_SIZE], untouched[TRACEE_SLOT_SIZE] = {0};
        struct cursor bytes = cursor_from(file, slot - mapping->start + mapping->offset);
        if (bytes.left)
            memcpy(untouched, bytes.at, LESSER(bytes.left, sizeof untouched));
        if (pread(code->memory, found, sizeof found, (off_t)slot) == sizeof found &&
            memcmp(found, untouched, sizeof found) == 0)
            return slot;
    }
    return 0;
}

/* The rest of the text's last page, or else the zeros that end the vDSO. On arm64, Go's signal
 * handler takes any address in the vDSO for a call of its own. */
static uint64_t find_slot(const struct live_code *code, bool is_at_exec)
{
    const struct image_segment *text = text_segment(code);
    uint64_t slot = slot_in(code, &code->text, text->address + text->size + code->bias,
                            image_file(code->original.image));
    bool may_use_vdso = is_at_exec || image_machine(code->copy) != MACHINE_ARM64;
    VECTOR_EACH (mapping, &code->mappings)
        if (!slot && may_use_vdso && strcmp(mapping->path, VDSO_NAME) == 0)
            slot = slot_in(code, mapping, mapping->start + mapping->size - 2 * TRACEE_SLOT_SIZE,
                           (struct cursor){0});
    return slot;
}

/* A filter could kill the process for our system call. Those that we run under allow it. */
static bool has_own_seccomp_filter(int32_t tid)
{
    return procfs_status_number(tid, "Seccomp") > procfs_status_number(getpid(), "Seccomp") ||
           procfs_status_number(tid, "Seccomp_filters") >
               procfs_status_number(getpid(), "Seccomp_filters");
}

static bool map_on_any_thread(const struct live_code *code, const struct tracee_mapping *mapping,
                              struct error *error)
{
    struct int_list threads = {0};
    procfs_threads(code->pid, &threads);
    bool is_mapped = false, is_filtered = false;
    errno = ESRCH;
    VECTOR_EACH (tid, &threads.ids) {
        if (is_mapped || is_filtered || (errno != ESRCH && errno != ERANGE) || !tracee_seize(*tid))
            continue;
        is_filtered = has_own_seccomp_filter(*tid) &&
                      ptrace(PTRACE_SETOPTIONS, *tid, NULL,
                             (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_SUSPEND_SECCOMP)) != 0;
        is_mapped = !is_filtered && tracee_map(*tid, mapping);
        tracee_release(*tid);
    }
    vector_free(&threads.ids);
    if (!is_filtered)
        return is_mapped || explain(code, "map the stubs in", error);
    error_format(error, "the seccomp filter of process %d might kill it for mapping the stubs",
                 code->pid);
    return error_hint(error, "run as root, outside any container, which can suspend the filter");
}

static bool map_stubs(const struct live_code *code, bool is_at_exec, struct error *error)
{
    struct tracee_mapping mapping = {code->stubs.start, code->stubs.size, code->memory,
                                     find_slot(code, is_at_exec), is_at_exec};
    if (!mapping.slot) {
        error_format(error, "process %d has no spare bytes of code to map the stubs with",
                     code->pid);
        return error_hint(error, "record a copy made with 'backtrail mark'");
    }
    if (!is_at_exec)
        return map_on_any_thread(code, &mapping, error);
    return (tracee_stop_again(code->pid) && tracee_map(code->pid, &mapping)) ||
           explain(code, "map the stubs in", error);
}

static bool check_sites(const struct live_code *code, struct error *error)
{
    VECTOR_EACH (change, &code->marked.changes) {
        if (holds(code, code->original.image, *change, false) ||
            (code->has_stubs && holds(code, code->copy, *change, false)))
            continue;
        error_format(error, "the code of process %d differs from its file at 0x%" PRIx64, code->pid,
                     change->address + code->bias);
        return error_hint(error, "remove any breakpoints or uprobes from Go's scheduler");
    }
    return true;
}

/* Leaves an instruction that holds neither, as under a debugger's breakpoint. */
static bool change_sites(const struct live_code *code, const struct image *from,
                         const struct image *to)
{
    VECTOR_EACH (change, &code->marked.changes)
        if (holds(code, from, *change, false) && !write_from(code, to, *change))
            return false;
    return true;
}

/* A processor that runs an instruction while it is written may see half of each. */
static bool change_sites_while_stopped(const struct live_code *code, const struct image *from,
                                       const struct image *to)
{
    struct tracees tracees;
    bool is_changed = tracees_stop(&tracees, code->pid) && change_sites(code, from, to);
    tracees_release(&tracees);
    return is_changed;
}

static bool is_wholly_marked(const struct live_code *code)
{
    VECTOR_EACH (change, &code->marked.changes)
        if (!holds(code, code->copy, *change, false))
            return false;
    return true;
}

bool live_code_mark(struct live_code *code, bool is_at_exec, struct error *error)
{
    if (!check_sites(code, error) || !(code->has_stubs || map_stubs(code, is_at_exec, error)))
        return false;
    code->has_stubs = true;
    if (!holds(code, code->copy, code->marked.stubs, false) &&
        !write_from(code, code->copy, code->marked.stubs))
        return explain(code, "write the stubs to", error);
    const struct image *original = code->original.image;
    return is_wholly_marked(code) ||
           (is_at_exec ? change_sites : change_sites_while_stopped)(code, original, code->copy) ||
           explain(code, "change the code of", error);
}

bool live_code_restore(const struct live_code *code, struct error *error)
{
    return !live_code_is_marked(code) ||
           change_sites_while_stopped(code, code->copy, code->original.image) || errno == ESRCH ||
           explain(code, "change the code of", error);
}
