#include "capture/target/jit_keeper.h"

#include "base/files/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "image/jit/jit_file.h"
#include "image/jit/jitdump.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_HELD = 256 /* later files are looked for by path */
};

struct noted_jit_file {
    int32_t pid;
    uid_t owner;      /* of the process */
    char *path;       /* as the recording names it */
    char *inner_path; /* as the process does */
    int descriptor;   /* a dump itself, or a container's /tmp; -1 for neither */
};

/* A dump may be deleted before we read it, and a map may be written only as its process exits. */
static int hold(const struct noted_jit_file *file)
{
    bool is_dump = jit_is_dump(file->path);
    char *path = xasprintf("/proc/%d/root%s", file->pid, is_dump ? file->path : "/tmp");
    int descriptor = is_dump ? jit_file_open(AT_FDCWD, path, &(struct error){0})
                     : file_is_same(path, "/tmp") ? -1
                                                  : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    free(path);
    return descriptor;
}

static void note(struct jit_keeper *keeper, int32_t pid, const char *dump_path)
{
    uint64_t key = dump_path ? hash_bytes(dump_path, strlen(dump_path)) : 0;
    if (map_get(&keeper->noted, (uint32_t)pid, key))
        return;
    map_set(&keeper->noted, (uint32_t)pid, key, true);
    struct stat process = {0};
    char *folder = xasprintf("/proc/%d", pid);
    stat(folder, &process);
    free(folder);
    struct short_text map = jit_map_path(pid), inner_map = jit_map_path(jit_inner_pid(pid));
    struct noted_jit_file file = {pid, process.st_uid, xstrdup(dump_path ? dump_path : map.text),
                                  xstrdup(dump_path ? dump_path : inner_map.text), -1};
    if (keeper->held < MAX_HELD)
        file.descriptor = hold(&file);
    keeper->held += file.descriptor >= 0;
    vector_push(&keeper->files, file);
}

void jit_keeper_note(struct jit_keeper *keeper, const struct process_change *change)
{
    int32_t pid = change->origin.pid;
    bool is_mapping = change->type == PERF_RECORD_MMAP2;
    if (is_mapping && jit_is_dump(change->mapping.path))
        note(keeper, pid, change->mapping.path);
    else if (is_mapping ? jit_may_have_map(change->mapping.path)
                        : change->type == PERF_RECORD_FORK &&
                              map_get(&keeper->noted, (uint32_t)change->parent_pid, 0))
        note(keeper, pid, NULL);
}

static int open_noted(const struct noted_jit_file *file, struct error *error)
{
    if (file->descriptor < 0)
        return jit_file_open(AT_FDCWD, file->inner_path, error);
    return jit_is_dump(file->path)
               ? dup(file->descriptor)
               : jit_file_open(file->descriptor, file_base_name(file->inner_path), error);
}

/* Returns false with an empty message if the process wrote no such file. */
static bool read_noted(const struct noted_jit_file *file, size_t room, struct buffer *bytes,
                       struct error *error)
{
    int descriptor = open_noted(file, error);
    if (descriptor < 0)
        return false;
    bool is_dump = jit_is_dump(file->path);
    bool is_read = (is_dump || jit_file_is_trusted(descriptor, file->owner, error)) &&
                   jit_file_read(descriptor, room, bytes, error);
    close(descriptor);
    return is_read && bytes->size &&
           (!is_dump || jitdump_has_magic(cursor_of(bytes->bytes, bytes->size)));
}

void jit_keeper_write(const struct jit_keeper *keeper, struct perf_writer *writer,
                      uint64_t clock_offset, struct warnings *warnings)
{
    size_t room = JIT_MAX_BYTES;
    VECTOR_EACH (file, &keeper->files) {
        struct buffer bytes = {0};
        struct error error = {0};
        if (read_noted(file, room, &bytes, &error)) {
            struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_JIT_FILES);
            if (!section->size) {
                buffer_u32(section, JIT_FILES_VERSION);
                buffer_u64(section, clock_offset);
            }
            buffer_u32(section, (uint32_t)file->pid);
            buffer_append(section, file->path, strlen(file->path) + 1);
            buffer_u64(section, bytes.size);
            buffer_append(section, bytes.bytes, bytes.size);
            room -= bytes.size;
        } else if (*error.message) {
            warnings_add(warnings, *error.hint ? error.hint : NULL,
                         "%s of process %d is not kept: %s", file->inner_path, file->pid,
                         error.message);
        }
        buffer_free(&bytes);
    }
}

void jit_keeper_free(struct jit_keeper *keeper)
{
    VECTOR_EACH (file, &keeper->files) {
        if (file->descriptor >= 0)
            close(file->descriptor);
        free(file->path);
        free(file->inner_path);
    }
    vector_free(&keeper->files);
    map_free(&keeper->noted);
}
