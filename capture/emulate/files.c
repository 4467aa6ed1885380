#include "capture/emulate/files.h"

#include "base/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The path of an open file, as /proc/PID/maps would give it. The caller frees it. */
static char *path_of(int descriptor)
{
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t size = readlink(link, path, sizeof path);
    return xstrndup(path, size > 0 ? (size_t)size : 0);
}

/* Returns the number of an open file, which is added if it is new or has changed. */
static uint32_t number_of(struct run_files *files, int descriptor)
{
    struct stat status = {0};
    fstat(descriptor, &status);
    char *path = path_of(descriptor);
    char *key = xasprintf("%ju %ju %jd.%ld %s", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
                          (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec, path);
    uint32_t number = string_table_intern(&files->keys, key);
    free(key);
    if (number > files->list.count)
        vector_push(&files->list, (struct run_file){.path = path});
    else
        free(path);
    return number;
}

static int open_regular(const char *path)
{
    struct stat status;
    bool is_regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    return is_regular ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

uint32_t run_files_keep(struct run_files *files, const char *path)
{
    int descriptor = open_regular(path);
    if (descriptor < 0)
        return 0;
    uint32_t number = number_of(files, descriptor);
    struct run_file *file = &files->list.items[number - 1];
    struct mapped_elf elf;
    if (file->is_identified) {
        close(descriptor);
    } else if (mapped_elf_adopt(&elf, descriptor)) {
        file->identity.path = file->path;
        code_store_identify_open(files->store, &elf, &file->identity);
        file->image = elf.image;
        elf.image = NULL;
        mapped_elf_close(&elf);
    }
    file->is_identified = true;
    return number;
}

static struct kept_copy try_marking(const struct run_files *files, int descriptor, const char *path,
                                    struct warnings *warnings)
{
    struct kept_copy copy = {0};
    struct mapped_elf original;
    struct error error;
    if (!mapped_elf_adopt(&original, dup(descriptor)))
        return copy;
    image_rename(original.image, path);
    if (kept_copy_is_wanted(original.image) &&
        !kept_copy_make(&copy, original.image, path, files->keeps_code, &error))
        kept_copy_warn(warnings, path, &error);
    mapped_elf_close(&original);
    return copy;
}

int run_files_mark(struct run_files *files, const char *path, struct warnings *warnings)
{
    int descriptor = open_regular(path);
    if (descriptor < 0)
        return -1;
    uint32_t number = number_of(files, descriptor);
    struct run_file *file = &files->list.items[number - 1];
    if (!file->was_offered)
        file->marked = try_marking(files, descriptor, file->path, warnings);
    file->was_offered = true;
    close(descriptor);
    struct kept_copy marked = file->marked;
    if (!marked.path)
        return -1;
    number = number_of(files, marked.file.descriptor);
    struct run_file *copy = &files->list.items[number - 1];
    if (!copy->is_identified) {
        free(copy->path);
        copy->path = xstrdup(marked.path);
    }
    return marked.file.descriptor;
}

const struct run_file *run_files_at(const struct run_files *files, uint32_t number)
{
    return number && number <= files->list.count ? &files->list.items[number - 1] : NULL;
}

const struct run_file *run_files_of(struct run_files *files, const struct note_map *map)
{
    struct stat status;
    if (map->file)
        return run_files_at(files, map->file);
    bool is_there = map->inode && stat(map->path, &status) == 0 && status.st_ino == map->inode;
    return is_there ? run_files_at(files, run_files_keep(files, map->path)) : NULL;
}

bool run_files_have_go(const struct run_files *files)
{
    return code_store_saw_go(files->store);
}

void run_files_free(struct run_files *files)
{
    VECTOR_EACH (file, &files->list) {
        image_close(file->image);
        kept_copy_free(&file->marked);
        free(file->path);
    }
    code_store_free(files->store);
    jit_keeper_free(&files->jit);
    vector_free(&files->list);
    string_table_free(&files->keys);
}
