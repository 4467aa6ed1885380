#include "image/contents.h"

#include "base/memory.h"
#include "image/image_private.h"
#include "image/symbols/sources.h"

struct cursor image_constants_at(const struct image *image, uint64_t address)
{
    VECTOR_EACH (section, &image->sections) {
        uint64_t skip = address - section->header.sh_addr;
        if ((section->header.sh_flags & (SHF_ALLOC | SHF_WRITE)) == SHF_ALLOC &&
            skip < section->bytes.left)
            return cursor_from(section->bytes, skip);
    }
    /* A copy that Go's linker or our marker has extended has code outside every section. */
    VECTOR_EACH (segment, &image->segments)
        if (!segment->is_writable && address - segment->address < segment->size)
            return image_bytes_at(image, address);
    return (struct cursor){0};
}

bool image_find_variable(const struct image *image, const char *name, struct variable *variable)
{
    VECTOR_EACH (table, &image->sections) {
        if (table->header.sh_type != SHT_SYMTAB)
            continue;
        Elf *elf = elf_memory((char *)image->file.at, image->file.left);
        Elf_Data *data =
            elf_getdata(elf_getscn(elf, (size_t)(table - image->sections.items)), NULL);
        GElf_Sym symbol;
        bool is_found = false;
        for (int i = 1; !is_found && gelf_getsym(data, i, &symbol); i++)
            is_found = GELF_ST_TYPE(symbol.st_info) <= STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
                       strcmp(elf_symbol_name(image, table, &symbol), name) == 0;
        elf_end(elf);
        if (is_found)
            *variable = (struct variable){symbol.st_value, symbol.st_size};
        return is_found;
    }
    return false;
}

static uint64_t stored_address(const struct image *image, uint64_t address)
{
    VECTOR_EACH (segment, &image->segments)
        if (address - segment->address < segment->size)
            return address + segment->load_shift;
    return address;
}

uint64_t image_end_of_region(const struct image *image, uint64_t address)
{
    const uint64_t region_size = 16 << 20;
    uint64_t end = address;
    VECTOR_EACH (section, &image->sections)
        if (section->header.sh_flags & SHF_ALLOC && section->header.sh_addr - address < region_size)
            end = GREATER(end, section->header.sh_addr + section->header.sh_size);
    VECTOR_EACH (segment, &image->segments)
        if (segment->address + segment->load_shift - address < region_size)
            end = GREATER(end, segment->address + segment->load_shift + segment->size);
    return end;
}

/* Sections are exact, where a segment can also take in padding and the file's own header. */
struct stored_code_list image_stored_code(const struct image *image)
{
    const uint64_t code = SHF_ALLOC | SHF_EXECINSTR;
    struct stored_code_list list = {0};
    VECTOR_EACH (section, &image->sections)
        if ((section->header.sh_flags & code) == code && section->bytes.left)
            vector_push(&list.pieces,
                        (struct stored_code){stored_address(image, section->header.sh_addr),
                                             section->bytes});
    VECTOR_EACH (segment, &image->segments)
        if (!image->sections.count && segment->executable)
            vector_push(&list.pieces,
                        (struct stored_code){segment->address + segment->load_shift,
                                             image_bytes_at(image, segment->address)});
    return list;
}
