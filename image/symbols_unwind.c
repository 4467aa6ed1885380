/* libdw splits .eh_frame into entries, but leaves their addresses encoded. */
#include "base/map.h"
#include "image/symbol_sources.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

/* The number alone, without what it is relative to. */
static uint64_t read_encoded(const struct image *image, struct cursor *bytes, uint8_t encoding)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return cursor_number(bytes, image->is_64_bit ? 8 : 4);
    case DW_EH_PE_uleb128:
        return cursor_varint(bytes);
    case DW_EH_PE_udata2:
        return cursor_u16(bytes);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(bytes);
    case DW_EH_PE_udata4:
        return cursor_u32(bytes);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(bytes);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(bytes);
    default:
        bytes->overrun = true;
        return 0;
    }
}

enum {
    ENCODING_KNOWN = 0x100,
    ENCODING_SIGNAL_FRAME = 0x200,
};

static uint64_t encoding_of(const struct image *image, const Dwarf_CIE *common)
{
    uint64_t encoding = ENCODING_KNOWN;
    struct cursor data = cursor_of(common->augmentation_data, common->augmentation_data_size);
    for (const char *letter = common->augmentation; *letter; letter++) {
        if (*letter == 'R')
            encoding |= cursor_u8(&data);
        else if (*letter == 'P')
            read_encoded(image, &data, cursor_u8(&data));
        else if (*letter == 'L')
            cursor_u8(&data);
        else if (*letter == 'S')
            encoding |= ENCODING_SIGNAL_FRAME;
    }
    return data.overrun ? 0 : encoding;
}

static void claim_entry(const struct image *image, const struct image_section *section,
                        const Dwarf_FDE *entry, uint64_t encoding, struct symbol_claims *claims)
{
    struct cursor bytes = cursor_of(entry->start, (size_t)(entry->end - entry->start));
    uint64_t start = read_encoded(image, &bytes, (uint8_t)encoding);
    uint64_t size = read_encoded(image, &bytes, (uint8_t)encoding);
    if ((encoding & 0xf0) == DW_EH_PE_pcrel)
        start += section->header.sh_addr + (uint64_t)(entry->start - section->bytes.at);
    else if (encoding & 0xf0)
        return;
    uint64_t end = start + size;
    /* glibc starts a signal trampoline's entry one byte early, for the sake of unwinders. */
    if (encoding & ENCODING_SIGNAL_FRAME && image->machine == MACHINE_X86_64 && start % 16 == 15)
        start++;
    if (!bytes.overrun && end > start && image_bytes_at(image, start).left)
        vector_push(&claims->list,
                    (struct symbol_claim){.start = start, .end = end, .has_size = true});
}

void claim_unwind_ranges(const struct image *image, struct symbol_claims *claims)
{
    const struct image_section *section = image_section_named(image, ".eh_frame");
    if (!section || !section->bytes.left)
        return;
    Elf_Data data = {.d_buf = (void *)section->bytes.at, .d_size = section->bytes.left};
    struct map encodings = {0};
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0, next;
         dwarf_next_cfi(image->file.at, &data, true, offset, &next, &entry) == 0 && next > offset;
         offset = next) {
        uint64_t encoding;
        if (dwarf_cfi_cie_p(&entry))
            map_set(&encodings, offset, 0, encoding_of(image, &entry.cie));
        else if ((encoding = map_get(&encodings, entry.fde.CIE_pointer, 0)))
            claim_entry(image, section, &entry.fde, encoding, claims);
    }
    map_free(&encodings);
}
