#include "base/memory.h"
#include "base/text.h"
#include "image/symbols/sources.h"

const char *elf_symbol_name(const struct image *image, const struct image_section *table,
                            const GElf_Sym *symbol)
{
    if (table->header.sh_link >= image->sections.count)
        return "";
    struct cursor name =
        cursor_from(image->sections.items[table->header.sh_link].bytes, symbol->st_name);
    return cursor_string(&name);
}

/* Arm's $a, $t, $x and $d say what kind of bytes follow; .L marks an assembler's own label. */
static bool is_marker(const char *name)
{
    return name[0] == '$' || text_starts_with(name, ".L");
}

static bool read_claim(const struct image *image, const struct image_section *table,
                       const GElf_Sym *symbol, struct symbol_claim *claim)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    claim->is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
    if ((!claim->is_function && type != STT_NOTYPE) || symbol->st_shndx >= SHN_LORESERVE ||
        symbol->st_shndx >= image->sections.count)
        return false;
    const GElf_Shdr *section = &image->sections.items[symbol->st_shndx].header;
    uint64_t thumb_bit = image->machine == MACHINE_ARM ? 1 : 0;
    claim->start = symbol->st_value & ~thumb_bit;
    uint64_t offset = claim->start - section->sh_addr;
    if (!(section->sh_flags & SHF_EXECINSTR) || offset >= section->sh_size)
        return false;
    uint64_t room = section->sh_size - offset;
    claim->has_size = symbol->st_size != 0;
    claim->end = claim->start + (claim->has_size ? LESSER(symbol->st_size, room) : room);
    claim->name = elf_symbol_name(image, table, symbol);
    return claim->end > claim->start && *claim->name && !is_marker(claim->name);
}

/* mold calls its stubs foo$plt and foo$pltgot. */
static void rename_stub(struct symbol_claim *claim, struct symbol_claims *claims)
{
    const char *suffix = strrchr(claim->name, '$');
    if (!suffix || (strcmp(suffix, "$plt") != 0 && strcmp(suffix, "$pltgot") != 0))
        return;
    vector_push(&claims->made_names,
                xasprintf("%.*s@plt", (int)(suffix - claim->name), claim->name));
    claim->name = *vector_last(&claims->made_names);
}

static void claim_table(const struct image *image, size_t index, struct symbol_claims *claims)
{
    const struct image_section *table = &image->sections.items[index];
    Elf_Data *data = elf_getdata(elf_getscn(image->elf, index), NULL);
    uint32_t unit = 1;
    GElf_Sym symbol;
    for (int i = 1; gelf_getsym(data, i, &symbol); i++) {
        unit += GELF_ST_TYPE(symbol.st_info) == STT_FILE;
        struct symbol_claim claim = {.unit = GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? unit : 0};
        if (!read_claim(image, table, &symbol, &claim))
            continue;
        rename_stub(&claim, claims);
        vector_push(&claims->list, claim);
    }
}

void claim_elf_symbols(const struct image *image, struct symbol_claims *claims)
{
    static const unsigned types[] = {SHT_SYMTAB, SHT_DYNSYM};
    for (size_t type = 0; type < COUNT_OF(types); type++) {
        size_t index = 0;
        while (index < image->sections.count &&
               image->sections.items[index].header.sh_type != types[type])
            index++;
        if (index < image->sections.count)
            claim_table(image, index, claims);
    }
}
