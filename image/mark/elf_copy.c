#include "image/mark/elf_copy.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    CODE_ALIGNMENT = 64,
    MAX_HEADERS = 0x4000, /* well short of the numbers that ELF reserves */
};

/* Leaves room to add to an address without overflow. */
#define MAX_ADDRESS ((uint64_t)1 << 56)

static uint64_t round_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

static bool overlap(uint64_t start, uint64_t size, uint64_t other_start, uint64_t other_size)
{
    return size && other_size && start < other_start + other_size && other_start < start + size;
}

static uint64_t size_in_file(const Elf64_Shdr *section)
{
    return section->sh_type == SHT_NOBITS || section->sh_type == SHT_NULL ? 0 : section->sh_size;
}

/* Takes a part of the file, and moves `end` past it. */
static struct cursor claim(struct cursor file, uint64_t offset, uint64_t size, uint64_t *end)
{
    if (size)
        *end = cursor_slice(file, offset, size).overrun ? UINT64_MAX : GREATER(*end, offset + size);
    return cursor_slice(file, offset, size);
}

static bool read_segments(struct elf_copy *copy, struct cursor file, uint64_t *end)
{
    const Elf64_Ehdr *header = &copy->header;
    struct cursor table = claim(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), end);
    if (!table.left || header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phnum > MAX_HEADERS ||
        header->e_phoff < sizeof *header)
        return false;
    vector_cover(&copy->segments, header->e_phnum - 1);
    memcpy(copy->segments.items, table.at, table.left);
    VECTOR_EACH (segment, &copy->segments) {
        claim(file, segment->p_offset, segment->p_filesz, end);
        if (segment->p_type == PT_LOAD &&
            (segment->p_vaddr > MAX_ADDRESS || segment->p_memsz > MAX_ADDRESS ||
             segment->p_filesz > segment->p_memsz))
            return false;
    }
    return true;
}

/* For a file whose section headers were cut off: the null section, and one for names. */
static void begin_sections(struct elf_copy *copy)
{
    static const char names[] = "\0.shstrtab";
    buffer_append(&copy->section_names, names, sizeof names);
    vector_push(&copy->sections, (Elf64_Shdr){0});
    vector_push(&copy->sections, (Elf64_Shdr){.sh_name = 1});
    copy->header.e_shstrndx = 1;
    copy->header.e_shentsize = sizeof(Elf64_Shdr);
}

static bool read_sections(struct elf_copy *copy, struct cursor file, uint64_t *end)
{
    const Elf64_Ehdr *header = &copy->header;
    if (!header->e_shnum) {
        begin_sections(copy);
        return true;
    }
    struct cursor table = claim(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), end);
    if (!table.left || header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shnum > MAX_HEADERS ||
        header->e_shstrndx >= header->e_shnum)
        return false;
    vector_cover(&copy->sections, header->e_shnum - 1);
    memcpy(copy->sections.items, table.at, table.left);
    /* Go's linker puts this table right after the program headers, and patchelf grows those over
     * its first entries. */
    for (size_t i = 0; i < copy->sections.count; i++)
        if (i == 0 || overlap(header->e_shoff + i * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr),
                              header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
            copy->sections.items[i] = (Elf64_Shdr){0};
    VECTOR_EACH (section, &copy->sections)
        claim(file, section->sh_offset, size_in_file(section), end);
    const Elf64_Shdr *strings = &copy->sections.items[header->e_shstrndx];
    struct cursor names = cursor_slice(file, strings->sh_offset, size_in_file(strings));
    buffer_append(&copy->section_names, names.at, names.left);
    return names.left;
}

static bool is_padding(struct cursor bytes)
{
    while (bytes.left)
        if (cursor_u8(&bytes))
            return false;
    return true;
}

bool elf_copy_open(struct elf_copy *copy, const struct image *image, struct error *error)
{
    *copy = (struct elf_copy){.path = image_path(image)};
    struct cursor file = image_file(image);
    if (file.left >= sizeof copy->header)
        memcpy(&copy->header, file.at, sizeof copy->header);
    uint64_t end = sizeof copy->header;
    if (copy->header.e_ident[EI_CLASS] != ELFCLASS64 || !read_segments(copy, file, &end) ||
        !read_sections(copy, file, &end) || end == UINT64_MAX) {
        error_format(error, "%s: its ELF headers are damaged, or it is cut short", copy->path);
        return error_hint(error, "build or copy it again");
    }
    copy->appended = is_padding(cursor_from(file, end)) ? 0 : file.left - end;
    buffer_append(&copy->file, file.at, file.left);
    return true;
}

bool elf_copy_check_end(const struct elf_copy *copy, struct error *error)
{
    if (!copy->appended)
        return true;
    error_format(error, "%s: %s were appended to it, which a copy could not keep at its end",
                 copy->path, text_size(copy->appended).text);
    return error_hint(error, "'backtrail record' marks it in memory; or mark it before appending");
}

void elf_copy_free(struct elf_copy *copy)
{
    buffer_free(&copy->file);
    buffer_free(&copy->section_names);
    vector_free(&copy->segments);
    vector_free(&copy->sections);
}

static Elf64_Phdr *segment_holding(struct elf_copy *copy, uint64_t address, size_t size)
{
    VECTOR_EACH (segment, &copy->segments)
        if (segment->p_type == PT_LOAD && size <= segment->p_filesz &&
            address - segment->p_vaddr <= segment->p_filesz - size)
            return segment;
    return NULL;
}

uint8_t *elf_copy_loaded(struct elf_copy *copy, uint64_t address, size_t size)
{
    const Elf64_Phdr *segment = segment_holding(copy, address, size);
    return segment ? copy->file.bytes + segment->p_offset + (address - segment->p_vaddr) : NULL;
}

static void add_section(struct elf_copy *copy, const char *name, Elf64_Shdr section)
{
    section.sh_name = (uint32_t)copy->section_names.size;
    buffer_append(&copy->section_names, name, strlen(name) + 1);
    vector_push(&copy->sections, section);
}

/* Whether a part of the file belongs to no section, and to no segment but `owner`. The old section
 * headers do not count: the copy has new ones. */
static bool is_unused(const struct elf_copy *copy, uint64_t offset, uint64_t size,
                      const Elf64_Phdr *owner)
{
    VECTOR_EACH (section, &copy->sections)
        if (overlap(offset, size, section->sh_offset, size_in_file(section)))
            return false;
    VECTOR_EACH (segment, &copy->segments)
        if (segment != owner && overlap(offset, size, segment->p_offset, segment->p_filesz))
            return false;
    return offset + size <= copy->file.size;
}

/* Go's own linker leaves room after the program headers. */
static bool table_can_grow(const struct elf_copy *copy)
{
    uint64_t end = copy->header.e_phoff + copy->segments.count * sizeof(Elf64_Phdr);
    VECTOR_EACH (segment, &copy->segments)
        if (segment->p_type == PT_LOAD && segment->p_offset <= copy->header.e_phoff &&
            end + sizeof(Elf64_Phdr) <= segment->p_offset + segment->p_filesz)
            return is_unused(copy, end, sizeof(Elf64_Phdr), segment);
    return false;
}

static bool repeats_properties(const struct elf_copy *copy, const Elf64_Phdr *note)
{
    VECTOR_EACH (segment, &copy->segments)
        if (segment->p_type == PT_GNU_PROPERTY && segment->p_offset == note->p_offset &&
            segment->p_filesz == note->p_filesz)
            return true;
    return false;
}

static bool make_room_for_segment(struct elf_copy *copy, struct warnings *warnings)
{
    if (table_can_grow(copy))
        return true;
    const Elf64_Phdr *spare = NULL;
    bool is_needed = true;
    VECTOR_EACH (segment, &copy->segments) {
        if (is_needed && (segment->p_type == PT_NULL || segment->p_type == PT_NOTE)) {
            spare = segment;
            is_needed = segment->p_type == PT_NOTE && !repeats_properties(copy, segment);
        }
    }
    if (!spare)
        return false;
    if (is_needed)
        warnings_add(warnings, "perf and debuggers still find the notes by their sections",
                     "%s has no spare program header, so the stubs take that of its notes: a "
                     "core dump may lack the copy's build ID",
                     copy->path);
    vector_remove(&copy->segments, (size_t)(spare - copy->segments.items));
    return true;
}

/* Loadable segments must be listed in the order of their addresses. */
static void insert_after_loads(struct elf_copy *copy, Elf64_Phdr segment)
{
    vector_push(&copy->segments, segment);
    Elf64_Phdr *at = vector_last(&copy->segments);
    for (; at > copy->segments.items && at[-1].p_type != PT_LOAD; at--)
        at[0] = at[-1];
    *at = segment;
}

static bool place_in_new_segment(struct elf_copy *copy, const struct code_request *request,
                                 Elf64_Shdr *code, struct warnings *warnings)
{
    uint64_t end = 0;
    VECTOR_EACH (segment, &copy->segments)
        if (segment->p_type == PT_LOAD)
            end = GREATER(end, segment->p_vaddr + segment->p_memsz);
    code->sh_addr = round_up(end, request->page_size);
    if (request->is_far && request->limit > code->sh_addr + request->size)
        code->sh_addr = (request->limit - request->size) & ~(request->page_size - 1);
    code->sh_offset = round_up(copy->file.size, request->page_size);
    if (code->sh_addr + request->size > request->limit || !make_room_for_segment(copy, warnings))
        return false;
    buffer_zeros(&copy->file, code->sh_offset + request->size - copy->file.size);
    insert_after_loads(copy, (Elf64_Phdr){PT_LOAD, PF_R | PF_X, code->sh_offset, code->sh_addr,
                                          code->sh_addr, request->size, request->size,
                                          request->page_size});
    return true;
}

/* After the whole text segment, never between Go's functions: the profiler would take such code
 * for part of a function, and crash unwinding it. */
static bool place_after_text(struct elf_copy *copy, const struct code_request *request,
                             Elf64_Shdr *code)
{
    Elf64_Phdr *text = segment_holding(copy, request->near, 1);
    if (!text || !(text->p_flags & PF_X) || text->p_filesz != text->p_memsz)
        return false;
    code->sh_addr = round_up(text->p_vaddr + text->p_memsz, CODE_ALIGNMENT);
    code->sh_offset = text->p_offset + (code->sh_addr - text->p_vaddr);
    uint64_t end = code->sh_addr + request->size, page_end = round_up(end, request->page_size);
    VECTOR_EACH (segment, &copy->segments)
        if (segment->p_type == PT_LOAD &&
            overlap(code->sh_addr, page_end - code->sh_addr, segment->p_vaddr, segment->p_memsz))
            return false;
    if (end > request->limit || !is_unused(copy, code->sh_offset, request->size, text))
        return false;
    text->p_filesz = text->p_memsz = end - text->p_vaddr;
    return true;
}

bool elf_copy_add_code(struct elf_copy *copy, const struct code_request *request, uint64_t *address,
                       struct warnings *warnings, struct error *error)
{
    Elf64_Shdr code = {.sh_type = SHT_PROGBITS,
                       .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                       .sh_size = request->size,
                       .sh_addralign = CODE_ALIGNMENT};
    if (!place_in_new_segment(copy, request, &code, warnings) &&
        !place_after_text(copy, request, &code)) {
        error_format(error, "%s: no room for %s of stubs within a branch's reach of the runtime",
                     copy->path, text_size(request->size).text);
        return error_hint(error, "with Go's own linker, -ldflags='-R=0x100000 -T=0x101000' widens "
                                 "the gap after the text");
    }
    add_section(copy, request->section, code);
    *address = code.sh_addr;
    return true;
}

void elf_copy_add_note(struct elf_copy *copy, const char *section, const struct buffer *note)
{
    buffer_align(&copy->file, 4);
    add_section(copy, section,
                (Elf64_Shdr){.sh_type = SHT_NOTE,
                             .sh_offset = copy->file.size,
                             .sh_size = note->size,
                             .sh_addralign = 4});
    buffer_append(&copy->file, note->bytes, note->size);
}

void elf_copy_finish(struct elf_copy *copy)
{
    Elf64_Ehdr *header = &copy->header;
    Elf64_Shdr *names = &copy->sections.items[header->e_shstrndx];
    /* Go 1.18 loads its section names. The longer table is not loaded. */
    *names = (Elf64_Shdr){.sh_name = names->sh_name,
                          .sh_type = SHT_STRTAB,
                          .sh_offset = copy->file.size,
                          .sh_size = copy->section_names.size,
                          .sh_addralign = 1};
    buffer_append(&copy->file, copy->section_names.bytes, copy->section_names.size);

    buffer_align(&copy->file, 8);
    header->e_shoff = copy->file.size;
    header->e_shnum = (uint16_t)copy->sections.count;
    buffer_append(&copy->file, copy->sections.items, copy->sections.count * sizeof(Elf64_Shdr));

    size_t table_size = copy->segments.count * sizeof(Elf64_Phdr);
    header->e_phnum = (uint16_t)copy->segments.count;
    VECTOR_EACH (segment, &copy->segments)
        if (segment->p_type == PT_PHDR)
            segment->p_filesz = segment->p_memsz = table_size;
    memcpy(copy->file.bytes + header->e_phoff, copy->segments.items, table_size);
    memcpy(copy->file.bytes, header, sizeof *header);
}
