/* Finds the separate file that holds a stripped image's symbols and DWARF, as gdb does. A marked
 * copy has its original's. */
#include "base/memory.h"
#include "image/dwarf/dwarf_file.h"
#include "image/go/marking.h"
#include "image/image_private.h"
#include "image/search/code_cache.h"
#include "image/search/code_search.h"
#include "image/search/debuginfod.h"

#include <stdio.h>
#include <zlib.h>

static const char system_folder[] = "/usr/lib/debug";

struct debug_link {
    const char *name; /* "" if there is none */
    uint32_t checksum;
};

static struct debug_link debug_link_of(const struct image *image)
{
    struct cursor section = image_section(image, ".gnu_debuglink", NULL);
    struct debug_link link = {.name = cursor_string(&section)};
    cursor_bytes(&section, -(strlen(link.name) + 1) & 3);
    link.checksum = cursor_u32(&section);
    return section.overrun || strchr(link.name, '/') ? (struct debug_link){.name = ""} : link;
}

struct build_id_text debug_file_key(const struct image *image)
{
    char checksum[16];
    snprintf(checksum, sizeof checksum, "%08x", debug_link_of(image).checksum);
    struct build_id id = marking_original_id(image);
    return archive_key(&id, checksum);
}

/* Returns `candidate` if it belongs to `image`, and otherwise closes it. */
static struct image *checked(const struct image *image, struct image *candidate)
{
    struct build_id id = marking_original_id(image);
    if (candidate && image_section_named(candidate, ".symtab") &&
        (id.size ? build_id_equal(&id, &candidate->build_id)
                 : crc32_z(0, candidate->file.at, candidate->file.left) ==
                       debug_link_of(image).checksum))
        return candidate;
    image_close(candidate);
    return NULL;
}

/* Frees `path`, which may be NULL. */
static void try_path(const struct image *image, char *path, struct image **found)
{
    struct error error;
    if (path && !*found && !file_is_same(path, image->path))
        *found = checked(image, image_open(path, &error));
    free(path);
}

static void try_build_id(const struct code_files *files, const struct image *image,
                         struct image **found)
{
    struct build_id id = marking_original_id(image);
    char *in_symfs = xasprintf("%s%s", files->symfs, system_folder);
    try_path(image, code_cache_entry(in_symfs, &id, ".debug"), found);
    free(in_symfs);
    if (*files->symfs)
        try_path(image, code_cache_entry(system_folder, &id, ".debug"), found);
    VECTOR_EACH (cache, &files->caches)
        try_path(image, code_cache_entry(*cache, &id, "/debug"), found);
}

static void try_link(const struct code_files *files, const struct image *image, const char *name,
                     struct image **found)
{
    char *folder = xstrndup(image->path, (size_t)(file_base_name(image->path) - image->path));
    size_t root = strncmp(folder, files->symfs, strlen(files->symfs)) ? 0 : strlen(files->symfs);
    try_path(image, xasprintf("%s%s", folder, name), found);
    try_path(image, xasprintf("%s.debug/%s", folder, name), found);
    try_path(image, xasprintf("%s%s/%s%s", files->symfs, system_folder, folder + root, name),
             found);
    free(folder);
}

struct image *search_debug_file(void *context, const struct image *image)
{
    const struct code_files *files = context;
    const char *link = debug_link_of(image).name;
    struct build_id id = marking_original_id(image);
    if (dwarf_file_has(image, "info") || image->kallsyms.left || (!id.size && !*link))
        return NULL;
    struct error error;
    struct cursor archived = archived_piece(files, debug_file_key(image).text, "debug");
    struct image *found = checked(image, image_from_elf(image->path, archived, &error));
    if (id.size)
        try_build_id(files, image, &found);
    if (*link)
        try_link(files, image, link, &found);
    if (!found)
        try_path(image, debuginfod_fetch(&id, DEBUGINFOD_DEBUG_FILE), &found);
    return found;
}
