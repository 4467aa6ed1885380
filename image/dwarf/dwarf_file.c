#include "image/dwarf/dwarf_file.h"

#include "base/memory.h"
#include "base/text.h"
#include "image/image_private.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* "info" for .debug_info and .zdebug_info; NULL for a section that is not DWARF. */
static const char *kind_of(const struct image_section *section)
{
    bool is_dwarf =
        text_starts_with(section->name, ".debug_") || text_starts_with(section->name, ".zdebug_");
    return is_dwarf ? strchr(section->name, '_') + 1 : NULL;
}

bool dwarf_file_has(const struct image *image, const char *kind)
{
    VECTOR_EACH (section, &image->sections)
        if (kind_of(section) && strcmp(kind_of(section), kind) == 0)
            return true;
    return false;
}

static bool has_compressed_dwarf(const struct image *image)
{
    VECTOR_EACH (section, &image->sections)
        if (section->header.sh_flags & SHF_COMPRESSED || text_starts_with(section->name, ".zdebug"))
            return true;
    return false;
}

static struct dwarf_file open_elf(const struct image *image)
{
    struct dwarf_file file = {0};
    /* libelf rewrites a section's header as it decompresses it, and our mapping is read-only. */
    if (has_compressed_dwarf(image))
        file.copy = memcpy(xmalloc(image->file.left), image->file.at, image->file.left);
    file.elf = elf_memory(file.copy ? file.copy : (char *)image->file.at, image->file.left);
    return file;
}

struct dwarf_file dwarf_file_open_frames(const struct image *image)
{
    struct dwarf_file file = open_elf(image);
    for (size_t i = 0; file.copy && i < image->sections.count; i++) {
        struct image_section section = image->sections.items[i];
        section.header.sh_type = SHT_NOBITS;
        if (kind_of(&section) && strcmp(kind_of(&section), "frame") != 0)
            gelf_update_shdr(elf_getscn(file.elf, i), &section.header);
    }
    file.dwarf = dwarf_begin_elf(file.elf, DWARF_C_READ, NULL);
    return file;
}

/* libdw opens the files that DWARF names, whatever they are, and would wait for ever on a FIFO. */
static bool is_special(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

/* The same for the file that libdw takes `name` in `folder` to mean. */
static bool names_special(const struct dwarf_file *file, const char *folder, const char *name)
{
    if (name[0] == '/')
        return is_special(name);
    const char *own = file->path && folder[0] != '/' ? file->path : "";
    char *path = xasprintf("%.*s%s/%s", (int)(file_base_name(own) - own), own, folder, name);
    bool result = is_special(path);
    free(path);
    return result;
}

static bool is_skeleton(Dwarf_CU *unit)
{
    uint8_t type;
    return dwarf_cu_info(unit, NULL, &type, NULL, NULL, NULL, NULL, NULL) == 0 &&
           type == DW_UT_skeleton;
}

static bool has_skeleton(Dwarf *dwarf)
{
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, NULL, NULL) == 0;)
        if (is_skeleton(unit))
            return true;
    return false;
}

/* libdw looks for .dwo and .dwp files beside a file only if it has the file's descriptor. An image
 * from a pack or a cache has a path too, which may now hold something else. */
static void reopen_by_path(struct dwarf_file *file, const struct image *image)
{
    char *path = realpath(image->path, NULL);
    int descriptor = path && !is_special(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct dwarf_file other = {.path = path};
    if (descriptor >= 0) {
        other.elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
        size_t size;
        const char *bytes = elf_rawfile(other.elf, &size);
        if (bytes && size == image->file.left && memcmp(bytes, image->file.at, size) == 0)
            other.dwarf = dwarf_begin_elf(other.elf, DWARF_C_READ, NULL);
        elf_cntl(other.elf, ELF_C_FDDONE);
        close(descriptor);
    }
    dwarf_file_close(other.dwarf ? file : &other);
    if (other.dwarf)
        *file = other;
}

/* dwz moves shared DWARF to another file. */
static bool links_to_special_file(const struct dwarf_file *file)
{
    const char *name;
    const void *id;
    return file->dwarf && dwelf_dwarf_gnu_debugaltlink(file->dwarf, &name, &id) > 0 &&
           names_special(file, "", name);
}

struct dwarf_file dwarf_file_open(const struct image *image)
{
    struct dwarf_file file = open_elf(image);
    file.dwarf = dwarf_begin_elf(file.elf, DWARF_C_READ, NULL);
    if (has_skeleton(file.dwarf))
        reopen_by_path(&file, image);
    if (links_to_special_file(&file))
        dwarf_file_close(&file);
    return file;
}

static const char *text_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    const char *text = dwarf_formstring(dwarf_attr(entry, name, &attribute));
    return text ? text : "";
}

static bool leads_to_special_file(const struct dwarf_file *file, Dwarf_Die *skeleton)
{
    const char *name = text_attribute(
        skeleton, dwarf_hasattr(skeleton, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
    char *package = xasprintf("%s.dwp", file->path ? file->path : "");
    bool result = is_special(package) || names_special(file, "", name) ||
                  names_special(file, text_attribute(skeleton, DW_AT_comp_dir), name);
    free(package);
    return result;
}

Dwarf_Die dwarf_file_full_unit(const struct dwarf_file *file, Dwarf_Die *unit)
{
    Dwarf_Die split = {0};
    if (is_skeleton(unit->cu) && !leads_to_special_file(file, unit))
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    return split.addr ? split : *unit;
}

void dwarf_file_close(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    free(file->copy);
    free(file->path);
    *file = (struct dwarf_file){0};
}
