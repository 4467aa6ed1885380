/* libdw splits .eh_frame into entries, but leaves their addresses encoded. */
#include "image/symbols/eh_frame.h"

#include "base/map.h"
#include "image/image_private.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

/* What a CIE says of its entries. */
union format {
    struct {
        bool is_known, is_signal_frame;
        uint8_t code_encoding, table_encoding;
    };
    uint64_t word;
};

uint64_t eh_frame_number(const struct image *image, struct cursor *bytes, uint8_t encoding)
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

static uint64_t format_of(const struct image *image, const Dwarf_CIE *common)
{
    union format format = {.word = 0};
    format.is_known = true;
    format.table_encoding = DW_EH_PE_omit;
    struct cursor data = cursor_of(common->augmentation_data, common->augmentation_data_size);
    for (const char *letter = common->augmentation; *letter; letter++) {
        if (*letter == 'R')
            format.code_encoding = cursor_u8(&data);
        else if (*letter == 'P')
            eh_frame_number(image, &data, cursor_u8(&data));
        else if (*letter == 'L')
            format.table_encoding = cursor_u8(&data);
        else if (*letter == 'S')
            format.is_signal_frame = true;
    }
    return data.overrun ? 0 : format.word;
}

static uint64_t read_address(const struct image *image, const struct image_section *section,
                             struct cursor *bytes, uint8_t encoding)
{
    uint64_t here = section->header.sh_addr + (uint64_t)(bytes->at - section->bytes.at);
    uint64_t number = eh_frame_number(image, bytes, encoding);
    bool is_relative = (encoding & 0xf0) == DW_EH_PE_pcrel;
    bytes->overrun |= encoding & 0xf0 && !is_relative;
    return number && is_relative ? here + number : number;
}

static bool read_entry(const struct image *image, const struct image_section *section,
                       const Dwarf_FDE *raw, union format format, struct eh_entry *entry)
{
    struct cursor bytes = cursor_of(raw->start, (size_t)(raw->end - raw->start));
    *entry = (struct eh_entry){.is_signal_frame = format.is_signal_frame};
    entry->start = read_address(image, section, &bytes, format.code_encoding);
    entry->end = entry->start + eh_frame_number(image, &bytes, format.code_encoding);
    if (!format.is_known || bytes.overrun || entry->end <= entry->start)
        return false;
    if (format.table_encoding != DW_EH_PE_omit && cursor_varint(&bytes)) {
        uint64_t table = read_address(image, section, &bytes, format.table_encoding);
        entry->exception_table = bytes.overrun ? 0 : table;
    }
    return true;
}

void eh_frame_each(const struct image *image,
                   void (*visit)(void *context, const struct eh_entry *entry), void *context)
{
    const struct image_section *section = image_section_named(image, ".eh_frame");
    if (!section || !section->bytes.left)
        return;
    Elf_Data data = {.d_buf = (void *)section->bytes.at, .d_size = section->bytes.left};
    struct map formats = {0};
    Dwarf_CFI_Entry raw;
    for (Dwarf_Off offset = 0, next;
         dwarf_next_cfi(image->file.at, &data, true, offset, &next, &raw) == 0 && next > offset;
         offset = next) {
        struct eh_entry entry;
        if (dwarf_cfi_cie_p(&raw))
            map_set(&formats, offset, 0, format_of(image, &raw.cie));
        else if (read_entry(image, section, &raw.fde,
                            (union format){.word = map_get(&formats, raw.fde.CIE_pointer, 0)},
                            &entry))
            visit(context, &entry);
    }
    map_free(&formats);
}
