/* Finds the kernel's code. It patches itself as it runs, so a copy of its memory (kcore, with
 * kallsyms for names) is better than vmlinux. */
#include "base/memory.h"
#include "image/search/code_cache.h"
#include "image/search/code_search.h"
#include "image/symbols/kallsyms.h"
#include "image/symbols/symbols.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

/* The kernel moves at each boot. Gives how far the recorded one lay from these symbols. */
static bool find_shift(const struct code_files *files, struct cursor kallsyms, uint64_t *shift)
{
    uint64_t address = 0;
    *shift = 0;
    if (!*files->kernel_symbol || !files->kernel_symbol_address)
        return kallsyms.left;
    /* To a reader with no privilege, every address shows as 0. */
    if (!kallsyms_find(kallsyms, files->kernel_symbol, &address) || !address)
        return false;
    *shift = files->kernel_symbol_address - address;
    return true;
}

/* Takes over `image`, which may be NULL. */
static bool take_with_symbols(struct code_file *file, struct image *image, struct cursor kallsyms)
{
    uint64_t shift;
    if (!image || !find_shift(file->files, kallsyms, &shift) || (shift && image_file(image).left)) {
        image_close(image);
        return false;
    }
    image_rename(image, file->path);
    image_set_kallsyms(image, kallsyms);
    file->owned = image;
    file->found = (struct found_code){.image = image, .has_bias = true, .bias = shift};
    return true;
}

static bool try_kcore(struct code_file *file, struct cursor kcore, struct cursor kallsyms)
{
    struct error error;
    return take_with_symbols(file, image_from_elf(file->path, kcore, &error), kallsyms);
}

/* Takes over `image` and `path`. */
static bool try_symbols_file(struct code_file *file, struct image *image, char *path)
{
    struct error error;
    file_map(&file->kallsyms, path, &error);
    free(path);
    if (take_with_symbols(file, image, cursor_of(file->kallsyms.bytes, file->kallsyms.size)))
        return true;
    file_unmap(&file->kallsyms);
    return false;
}

/* `perf buildid-cache --kcore` makes a dated folder for each copy. The newest is tried first. */
static bool try_cached_kcore(struct code_file *file, const char *cache)
{
    char *folder = xasprintf("%s/[kernel.kcore]/%s", cache, build_id_text(&file->id).text);
    struct dirent **copies = NULL;
    for (int i = scandir(folder, &copies, NULL, alphasort) - 1; i >= 0; i--) {
        char *kcore = xasprintf("%s/%s/kcore", folder, copies[i]->d_name);
        struct error error;
        if (!file->found.image)
            try_symbols_file(file, image_open(kcore, &error),
                             xasprintf("%s/%s/kallsyms", folder, copies[i]->d_name));
        free(kcore);
        free(copies[i]);
    }
    free(copies);
    free(folder);
    return file->found.image;
}

static bool try_vmlinux(struct code_file *file)
{
    const struct code_files *files = file->files;
    search_user_code(file);
    if (!file->found.image)
        return false;
    const struct symbol *symbol = symbols_named(file->found.image, files->kernel_symbol);
    file->found.has_bias = true;
    if (symbol && files->kernel_symbol_address && !file->id.is_checksum)
        file->found.bias = files->kernel_symbol_address - symbol->start;
    return true;
}

/* A file in /proc has no size, and cannot be mapped. */
static bool try_running_kernel(struct code_file *file)
{
    struct code_files *files = file->files;
    int descriptor = files->is_this_host ? open("/proc/kallsyms", O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    struct error error;
    struct cursor kallsyms;
    bool is_read = spool_append_stream(&files->running_kallsyms, descriptor, "kallsyms", &error) &&
                   spool_finish(&files->running_kallsyms, &kallsyms, &error);
    close(descriptor);
    return is_read && take_with_symbols(file, image_from_bytes(file->path, NULL, 0), kallsyms);
}

static bool try_symbols_alone(struct code_file *file, struct cursor archived)
{
    if (take_with_symbols(file, image_from_bytes(file->path, NULL, 0), archived))
        return true;
    VECTOR_EACH (cache, &file->files->caches)
        if (file->id.size && try_symbols_file(file, image_from_bytes(file->path, NULL, 0),
                                              code_cache_entry(*cache, &file->id, "/kallsyms")))
            return true;
    return try_running_kernel(file);
}

/* kcore, kallsyms and our recorder's copy cover modules too, but only those of the same boot. */
static void share_kernel_image(struct code_file *module)
{
    struct code_file *kernel = module->files->kernel;
    const struct found_code *found = kernel ? code_file_open(kernel) : NULL;
    if (found && found->image && !found->bias &&
        (image_has_kallsyms(found->image) || kernel->id.is_checksum))
        module->found = *found;
    else
        module->problem = xstrdup("part of the kernel: record with --kcore");
}

void search_kernel_code(struct code_file *file)
{
    const struct code_files *files = file->files;
    if (code_file_is_module(file)) {
        share_kernel_image(file);
        return;
    }
    struct build_id_text key = archive_key(&file->id, file->path);
    struct cursor archived = archived_piece(files, key.text, "kallsyms");
    if (try_kcore(file, files->kcore, files->kallsyms) ||
        try_kcore(file, archived_piece(files, key.text, "kcore"), archived))
        return;
    VECTOR_EACH (cache, &files->caches)
        if (file->id.size && try_cached_kcore(file, *cache))
            return;
    if (!try_vmlinux(file) && !files->needs_bytes)
        try_symbols_alone(file, files->kallsyms.left ? files->kallsyms : archived);
}
