/* Finds a program's, a library's or the vDSO's file. */
#include "base/memory.h"
#include "base/text.h"
#include "image/search/code_cache.h"
#include "image/search/code_search.h"
#include "image/search/debuginfod.h"

#include <errno.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

static const char deleted_suffix[] = " (deleted)";

static void note_not_found(struct code_file *file)
{
    if (!file->problem)
        file->problem = file->id.size ? xasprintf("not found (%s %s)", id_kind(file),
                                                  build_id_text(&file->id).text)
                                      : xstrdup("not found");
}

/* A copy that was filed under the build ID need not hold that ID itself. */
static bool is_recorded_one(struct code_file *file, const struct image *image, bool is_filed)
{
    const struct build_id *id = image_build_id(image);
    if (!file->id.size || (is_filed && !id->size) || has_same_id(file, image))
        return true;
    if (!file->problem && file->id.is_checksum)
        file->problem =
            xasprintf("wrong binary: %s differs from the one that was recorded", image_path(image));
    if (!file->problem)
        file->problem = xasprintf("wrong binary: %s has %s%s, but build ID %s was recorded",
                                  image_path(image), id->size ? "build ID " : "no build ID",
                                  build_id_text(id).text, build_id_text(&file->id).text);
    return false;
}

static bool take_image(struct code_file *file, struct image *image, bool is_filed)
{
    if (image && is_recorded_one(file, image, is_filed))
        file->found.image = file->owned = image;
    else
        image_close(image);
    return file->found.image;
}

/* Frees `path`. */
static bool try_path(struct code_file *file, char *path, bool is_filed)
{
    struct error error;
    bool exists = access(path, F_OK) == 0 || (errno == EACCES && !is_filed);
    struct image *image = exists ? image_open(path, &error) : NULL;
    if (exists && !image && !is_filed && !file->problem)
        file->problem = xstrdup(error.message);
    if (image && is_filed)
        image_rename(image, file->path);
    free(path);
    return take_image(file, image, is_filed);
}

static bool try_archives(struct code_file *file, const char *piece)
{
    struct error error;
    struct cursor bytes =
        archived_piece(file->files, archive_key(&file->id, file->path).text, piece);
    return bytes.left && take_image(file, image_from_elf(file->path, bytes, &error), true);
}

static bool try_caches(struct code_file *file, const char *suffix)
{
    VECTOR_EACH (cache, &file->files->caches)
        if (file->id.size && try_path(file, code_cache_entry(*cache, &file->id, suffix), true))
            return true;
    return false;
}

/* It reads the copy without mapping it, which would make every output as private as the cache. */
static bool has_other_symbols(const char *copy, const struct image *image)
{
    struct stat status;
    if (stat(copy, &status) != 0)
        return false;
    struct cursor whole = image_file(image);
    bool differs = (uint64_t)status.st_size != whole.left;
    static const char *const tables[] = {".symtab", ".strtab"};
    for (size_t i = 0; !differs && i < COUNT_OF(tables); i++) {
        struct cursor table = image_section(image, tables[i], NULL);
        differs = table.left && !file_holds(copy, table, (uint64_t)(table.at - whole.at));
    }
    return differs;
}

/* A build ID does not cover the symbols, so a file that was replaced can have the same ID and other
 * names. A kept copy has those that ran. */
static void prefer_kept_symbols(struct code_file *file)
{
    struct image *found = file->owned;
    VECTOR_EACH (cache, &file->files->caches) {
        char *path = code_cache_entry(*cache, &file->id, "/elf");
        if (!has_other_symbols(path, found)) {
            free(path);
        } else if (try_path(file, path, true) && file->owned != found) {
            bool has_symbols = image_has_section(file->owned, ".symtab");
            image_close(has_symbols ? found : file->owned);
            file->found.image = file->owned = has_symbols ? file->owned : found;
            return;
        }
    }
}

static int length_of_path(const struct code_file *file)
{
    bool is_deleted = text_ends_with(file->path, deleted_suffix);
    return (int)(strlen(file->path) - (is_deleted ? strlen(deleted_suffix) : 0));
}

static bool try_symfs(struct code_file *file)
{
    const char *symfs = file->files->symfs, *name = file_base_name(file->path);
    const char *slash = file->path[0] == '/' ? "" : "/";
    int length = length_of_path(file);
    return *symfs &&
           (try_path(file, xasprintf("%s%s%.*s", symfs, slash, length, file->path), false) ||
            try_path(file, xasprintf("%s/%.*s", symfs, length - (int)(name - file->path), name),
                     false));
}

static bool try_recorded_path(struct code_file *file)
{
    const struct code_files *files = file->files;
    /* With no ID to check, this machine's file is only a guess: make none if told of a better. */
    bool is_guess = !file->id.size && (*files->symfs || files->is_pack);
    if (is_guess || file->path[0] == '[' ||
        !try_path(file, xstrndup(file->path, (size_t)length_of_path(file)), false))
        return false;
    if (file->id.size)
        prefer_kept_symbols(file);
    return true;
}

/* Every process on one kernel has the same vDSO, this one included. */
static bool try_own_vdso(struct code_file *file)
{
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!header || strcmp(file->path, "[vdso]") != 0 ||
        (!file->id.size && !file->files->is_this_host))
        return false;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    struct error error;
    struct image *image = image_from_elf(file->path, cursor_of(header, size), &error);
    if (image && file->id.size && !build_id_equal(&file->id, image_build_id(image))) {
        image_close(image);
        return false;
    }
    return take_image(file, image, false);
}

static bool try_debuginfod(struct code_file *file)
{
    char *path = file->id.is_checksum ? NULL : debuginfod_fetch(&file->id, DEBUGINFOD_EXECUTABLE);
    return path && try_path(file, path, true);
}

void search_user_code(struct code_file *file)
{
    const struct image *given = find_stand_in(file);
    if (given && is_recorded_one(file, given, false)) {
        file->found.image = given;
        return;
    }
    bool found = try_archives(file, "elf") || try_archives(file, "vdso") || try_symfs(file) ||
                 try_recorded_path(file) || try_caches(file, "/elf") || try_caches(file, "/vdso") ||
                 try_caches(file, "") || try_own_vdso(file) || try_debuginfod(file);
    if (!found)
        note_not_found(file);
}
