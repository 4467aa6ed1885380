/* Linkers order stubs as they like, so each is matched to its relocation by the slot it reads. */
#include "base/map.h"
#include "base/memory.h"
#include "image/symbols/sources.h"

struct plt_reader {
    const struct image *image;
    struct symbol_claims *claims;
    struct map names_by_slot, names_by_address;
    uint64_t got; /* what %ebx holds in 32-bit x86 code */
};

static bool read_relocation(Elf_Data *data, unsigned section_type, int index, GElf_Rela *result)
{
    if (section_type == SHT_RELA)
        return gelf_getrela(data, index, result);
    GElf_Rel plain;
    if (!gelf_getrel(data, index, &plain))
        return false;
    *result = (GElf_Rela){plain.r_offset, plain.r_info, 0};
    return true;
}

static const char *resolver_name(struct plt_reader *reader, const GElf_Rela *relocation)
{
    uint64_t type = GELF_R_TYPE(relocation->r_info);
    if (type != R_X86_64_IRELATIVE && type != R_AARCH64_IRELATIVE)
        return NULL;
    if (!reader->names_by_address.count)
        VECTOR_EACH (claim, &reader->claims->list)
            if (!map_get(&reader->names_by_address, claim->start, 0) || claim->name[0] != '_')
                map_set_pointer(&reader->names_by_address, claim->start, 0, claim->name);
    return map_get_pointer(&reader->names_by_address, (uint64_t)relocation->r_addend, 0);
}

static void read_slots(struct plt_reader *reader, const char *section_name)
{
    const struct image *image = reader->image;
    const struct image_section *section = image_section_named(image, section_name);
    if (!section || section->header.sh_link >= image->sections.count)
        return;
    size_t index = (size_t)(section - image->sections.items);
    Elf_Data *data = elf_getdata(elf_getscn(image->elf, index), NULL);
    Elf_Data *symbols = elf_getdata(elf_getscn(image->elf, section->header.sh_link), NULL);
    GElf_Rela relocation;
    for (int i = 0; read_relocation(data, section->header.sh_type, i, &relocation); i++) {
        int number = (int)GELF_R_SYM(relocation.r_info);
        GElf_Sym symbol;
        const char *name =
            number && gelf_getsym(symbols, number, &symbol)
                ? elf_symbol_name(image, &image->sections.items[section->header.sh_link], &symbol)
                : resolver_name(reader, &relocation);
        if (name && *name)
            map_set_pointer(&reader->names_by_slot, relocation.r_offset, 0, name);
    }
}

static bool skip_if(struct cursor *code, const char *bytes)
{
    size_t size = strlen(bytes);
    return code->left >= size && memcmp(code->at, bytes, size) == 0 && cursor_bytes(code, size);
}

/* Each of these gives the slot that a stub at `address` jumps through, or 0 if none starts there,
 * and steps over what it has read. */

static uint64_t x86_slot(const struct plt_reader *reader, struct cursor *code, uint64_t address)
{
    size_t before = code->left;
    if (!skip_if(code, "\xf3\x0f\x1e\xfa")) /* endbr */
        skip_if(code, "\xf3\x0f\x1e\xfb");
    /* mold loads the number of the relocation first, into %r11d or %ecx. */
    if (skip_if(code, reader->image->machine == MACHINE_X86 ? "\xb9" : "\x41\xbb"))
        cursor_u32(code);
    skip_if(code, "\xf2"); /* bnd */
    if (skip_if(code, "\xff\xa3"))
        return (uint32_t)(reader->got + cursor_u32(code));
    if (!skip_if(code, "\xff\x25"))
        return 0;
    uint32_t operand = cursor_u32(code);
    if (reader->image->machine == MACHINE_X86)
        return operand;
    return address + (before - code->left) + (uint64_t)(int32_t)operand;
}

static uint64_t arm64_slot(struct cursor *code, uint64_t address)
{
    if (skip_if(code, "\x5f\x24\x03\xd5")) /* bti c */
        address += 4;
    uint32_t adrp = cursor_u32(code);
    uint32_t load = cursor_u32(code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return 0;
    int64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    pages -= (pages & 0x100000) << 1;
    return (address & ~UINT64_C(0xfff)) + (uint64_t)(pages * 4096) + (load >> 10 & 0xfff) * 8;
}

static uint64_t arm_slot(struct cursor *code, uint64_t address)
{
    uint32_t slot = (uint32_t)address + 8;
    uint32_t word = cursor_u32(code);
    if (word == 0xe59fc004) /* mold's ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip] */
        return cursor_u64(code) == 0xe59cf000e08cc00f ? slot + 4 + cursor_u32(code) : 0;
    if ((word & 0xfffff000) != 0xe28fc000) /* add ip, pc, #n */
        return 0;
    do {
        unsigned rotation = word >> 7 & 0x1e;
        slot += (word & 0xff) >> rotation | (word & 0xff) << (-rotation & 31);
        word = cursor_u32(code);
    } while ((word & 0xfffff000) == 0xe28cc000); /* add ip, ip, #n */
    return (word & 0xfffff000) == 0xe5bcf000 ? slot + (word & 0xfff) : 0;
}

static void claim_section(struct plt_reader *reader, const char *section_name)
{
    uint64_t base;
    struct cursor bytes = image_section(reader->image, section_name, &base);
    enum machine machine = reader->image->machine;
    size_t step = machine == MACHINE_ARM || machine == MACHINE_ARM64 ? 4 : 8;
    if (base + bytes.left < base)
        return;
    for (size_t offset = 0; offset < bytes.left; offset += step) {
        struct cursor code = cursor_from(bytes, offset);
        uint64_t address = base + offset;
        uint64_t slot = machine == MACHINE_ARM64 ? arm64_slot(&code, address)
                        : machine == MACHINE_ARM ? arm_slot(&code, address)
                                                 : x86_slot(reader, &code, address);
        const char *target = slot ? map_get_pointer(&reader->names_by_slot, slot, 0) : NULL;
        if (!target)
            continue;
        char *name = xasprintf("%.*s@plt", (int)strcspn(target, "@"), target);
        vector_push(&reader->claims->made_names, name);
        vector_push(&reader->claims->list, (struct symbol_claim){.start = address,
                                                                 .end = base + bytes.left,
                                                                 .name = name,
                                                                 .is_function = true});
        offset += (bytes.left - code.left - offset - 1) / step * step;
    }
}

/* In 32-bit x86 code, mold points %ebx at .got, and starts its PLT with a push of %ecx. */
static bool has_mold_header(const struct image *image)
{
    struct cursor header = image_section(image, ".plt", NULL);
    skip_if(&header, "\xf3\x0f\x1e\xfb");
    return skip_if(&header, "\x51");
}

void claim_plt_stubs(const struct image *image, struct symbol_claims *claims)
{
    static const char *const relocations[] = {".rela.dyn", ".rel.dyn", ".rela.plt", ".rel.plt"};
    static const char *const stubs[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    struct plt_reader reader = {.image = image, .claims = claims};
    if (has_mold_header(image) || !image_section(image, ".got.plt", &reader.got).left)
        image_section(image, ".got", &reader.got);
    for (size_t i = 0; i < COUNT_OF(relocations); i++)
        read_slots(&reader, relocations[i]);
    for (size_t i = 0; i < COUNT_OF(stubs); i++)
        claim_section(&reader, stubs[i]);
    map_free(&reader.names_by_slot);
    map_free(&reader.names_by_address);
}
