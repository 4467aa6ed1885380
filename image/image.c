#include "base/files/fingerprint.h"
#include "base/memory.h"
#include "image/go/go_image.h"
#include "image/image_private.h"

#include <stdio.h>

struct build_id_text build_id_text(const struct build_id *id)
{
    struct build_id_text result = {""};
    for (size_t i = 0; i < id->size; i++)
        snprintf(result.text + 2 * i, 3, "%02x", id->bytes[i]);
    return result;
}

bool build_id_equal(const struct build_id *id, const struct build_id *other)
{
    for (size_t i = 0; i < sizeof id->bytes; i++)
        if ((i < id->size ? id->bytes[i] : 0) != (i < other->size ? other->bytes[i] : 0))
            return false;
    return true;
}

const char *machine_name(enum machine machine)
{
    static const char *const names[] = {"unknown", "x86", "x86-64", "arm", "arm64"};
    return names[machine];
}

static enum machine machine_of(unsigned elf_machine)
{
    switch (elf_machine) {
    case EM_386:
        return MACHINE_X86;
    case EM_X86_64:
        return MACHINE_X86_64;
    case EM_ARM:
        return MACHINE_ARM;
    case EM_AARCH64:
        return MACHINE_ARM64;
    default:
        return MACHINE_UNKNOWN;
    }
}

static struct image *image_new(const char *name, struct cursor file)
{
    struct image *image = xcalloc(1, sizeof *image);
    image->path = xstrdup(name);
    image->file = file;
    for (size_t i = 0; i < IMAGE_PARTS; i++)
        pthread_mutex_init(&image->parts[i].lock, NULL);
    return image;
}

static void read_build_id(struct image *image, struct cursor notes)
{
    while (notes.left && !image->build_id.size) {
        uint64_t name_size = cursor_u32(&notes);
        uint64_t size = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        const uint8_t *name = cursor_bytes(&notes, (name_size + 3) & ~UINT64_C(3));
        const uint8_t *id = cursor_bytes(&notes, size);
        cursor_bytes(&notes, -size & 3);
        if (name && id && type == NT_GNU_BUILD_ID && name_size == 4 &&
            memcmp(name, "GNU", 4) == 0) {
            image->build_id.size = (uint8_t)LESSER(size, sizeof image->build_id.bytes);
            memcpy(image->build_id.bytes, id, image->build_id.size);
        }
    }
}

static void read_segments(struct image *image)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(image->elf, i, &header); i++) {
        struct cursor rest = cursor_from(image->file, header.p_offset);
        uint64_t size = LESSER(LESSER(header.p_filesz, rest.left), ~header.p_vaddr);
        if (header.p_type == PT_NOTE)
            read_build_id(image, cursor_take(&rest, size));
        else if (header.p_type == PT_LOAD && size)
            vector_push(&image->segments,
                        (struct image_segment){header.p_vaddr, header.p_offset, size,
                                               header.p_flags & PF_X, header.p_flags & PF_W,
                                               header.p_paddr - header.p_vaddr});
    }
}

static void read_sections(struct image *image)
{
    struct image_section section = {.name = ""};
    for (size_t i = 0; gelf_getshdr(elf_getscn(image->elf, i), &section.header); i++) {
        const GElf_Shdr *header = &section.header;
        section.bytes = cursor_slice(image->file, header->sh_offset, header->sh_size);
        if (header->sh_type == SHT_NOBITS || section.bytes.overrun)
            section.bytes = (struct cursor){0};
        if (header->sh_type == SHT_NOTE)
            read_build_id(image, section.bytes);
        vector_push(&image->sections, section);
    }
    size_t names;
    if (elf_getshdrstrndx(image->elf, &names) != 0 || names >= image->sections.count)
        return;
    VECTOR_EACH (each, &image->sections) {
        struct cursor name = cursor_from(image->sections.items[names].bytes, each->header.sh_name);
        each->name = cursor_string(&name);
    }
}

/* A file that `perf inject --jit` wrote is one function. Depending on perf's version, it has no
 * program header, or one that misses the end of the code. */
static void cover_injected_code(struct image *image)
{
    const struct image_section *text = image_section_named(image, ".text");
    if (!text || !text->bytes.left || image->segments.count > 1 ||
        text->header.sh_addr != text->header.sh_offset ||
        image_bytes_at(image, text->header.sh_addr).left >= text->bytes.left)
        return;
    image->segments.count = 0;
    vector_push(&image->segments,
                (struct image_segment){text->header.sh_addr, text->header.sh_offset,
                                       text->bytes.left, .executable = true});
}

bool image_is_elf(struct cursor bytes)
{
    return bytes.left >= SELFMAG && memcmp(bytes.at, ELFMAG, SELFMAG) == 0;
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

struct image *image_from_elf(const char *name, struct cursor bytes, struct error *error)
{
    if (!image_is_elf(bytes)) {
        error_format(error, "%s is not an ELF file", name);
        return NULL;
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    struct image *image = image_new(name, bytes);
    GElf_Ehdr header;
    image->elf = elf_memory((char *)bytes.at, bytes.left);
    if (!image->elf || !gelf_getehdr(image->elf, &header)) {
        error_format(error, "%s is a damaged ELF file", name);
        image_close(image);
        return NULL;
    }
    image->machine = machine_of(header.e_machine);
    image->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
    read_segments(image);
    read_sections(image);
    cover_injected_code(image);
    return image;
}

struct image *image_open(const char *path, struct error *error)
{
    struct mapped_file file;
    if (!file_map(&file, path, error))
        return NULL;
    struct image *image = image_from_elf(path, cursor_of(file.bytes, file.size), error);
    if (image)
        image->mapped = file;
    else
        file_unmap(&file);
    return image;
}

struct image *image_from_bytes(const char *name, const void *bytes, size_t size)
{
    void *copy = xmalloc(size + 1);
    struct image *image = image_new(name, cursor_of(copy, size));
    image->copy = copy;
    if (size) {
        memcpy(copy, bytes, size);
        vector_push(&image->segments, (struct image_segment){.size = size, .executable = true});
    }
    return image;
}

void image_close(struct image *image)
{
    if (!image)
        return;
    for (size_t i = 0; i < IMAGE_PARTS; i++) {
        struct image_part *part = &image->parts[i];
        if (part->value)
            part->release(part->value);
        pthread_mutex_destroy(&part->lock);
    }
    elf_end(image->elf);
    vector_free(&image->segments);
    vector_free(&image->sections);
    vector_free(&image->listed);
    file_unmap(&image->mapped);
    free(image->copy);
    free(image->path);
    free(image);
}

void *image_part(const struct image *image, enum image_part_kind kind,
                 void *(*read)(const struct image *image), void (*release)(void *value))
{
    struct image_part *part = (struct image_part *)&image->parts[kind];
    if (!atomic_load_explicit(&part->is_read, memory_order_acquire)) {
        pthread_mutex_lock(&part->lock);
        if (!part->is_read) {
            part->value = read(image);
            part->release = release;
            part->is_read = true;
        }
        pthread_mutex_unlock(&part->lock);
    }
    return part->value;
}

const char *image_path(const struct image *image)
{
    return image->path;
}

enum machine image_machine(const struct image *image)
{
    return image->machine;
}

const struct build_id *image_build_id(const struct image *image)
{
    return &image->build_id;
}

struct cursor image_file(const struct image *image)
{
    return image->file;
}

struct cursor image_bytes_at(const struct image *image, uint64_t address)
{
    VECTOR_EACH (segment, &image->segments) {
        uint64_t skip = address - segment->address;
        if (skip < segment->size)
            return cursor_slice(image->file, segment->offset + skip, segment->size - skip);
    }
    return (struct cursor){0};
}

const struct image_section *image_section_named(const struct image *image, const char *name)
{
    VECTOR_EACH (section, &image->sections)
        if (strcmp(section->name, name) == 0)
            return section;
    return NULL;
}

struct cursor image_section(const struct image *image, const char *name, uint64_t *address)
{
    const struct image_section *section = image_section_named(image, name);
    if (address)
        *address = section ? section->header.sh_addr : 0;
    return section ? section->bytes : (struct cursor){0};
}

const struct image_segment *image_segments(const struct image *image, size_t *count)
{
    *count = image->segments.count;
    return image->segments.items;
}

static void *read_go(const struct image *image)
{
    return image->elf && !image->kallsyms.left ? go_image_open(image) : NULL;
}

static void release_go(void *go)
{
    go_image_close(go);
}

const struct go_image *image_go(const struct image *image)
{
    return image_part(image, IMAGE_PART_GO, read_go, release_go);
}

void image_rename(struct image *image, const char *path)
{
    free(image->path);
    image->path = xstrdup(path);
}

void image_set_kallsyms(struct image *image, struct cursor kallsyms)
{
    image->kallsyms = kallsyms;
}

bool image_has_kallsyms(const struct image *image)
{
    return image->kallsyms.left;
}

void image_set_debug_finder(struct image *image,
                            struct image *(*find)(void *context, const struct image *image),
                            void *context)
{
    image->find_debug_file = find;
    image->finder_context = context;
}

static void *read_debug_file(const struct image *image)
{
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    struct image *found =
        image->find_debug_file ? image->find_debug_file(image->finder_context, image) : NULL;
    fingerprint_end(&fingerprint);
    ((struct image *)image)->debug_fingerprint = fingerprint.hash;
    return found;
}

static void release_debug_file(void *debug_file)
{
    image_close(debug_file);
}

const struct image *image_debug_file(const struct image *image)
{
    return image_part(image, IMAGE_PART_DEBUG_FILE, read_debug_file, release_debug_file);
}

bool image_has_sought_debug_file(const struct image *image)
{
    return image->parts[IMAGE_PART_DEBUG_FILE].is_read;
}

uint64_t image_debug_fingerprint(const struct image *image)
{
    image_debug_file(image);
    return image->debug_fingerprint;
}
