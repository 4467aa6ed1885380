#include "image/go/module.h"

#include "base/memory.h"

#define MAGIC_GO_1_18 0xfffffff0U
#define MAGIC_GO_1_20 0xfffffff1U

/* Words of runtime.moduledata, as of Go 1.18. */
enum {
    WORD_TEXT = 22,
    WORD_TYPES = 35,
    WORD_TYPES_END = 36,
    WORD_FUNCTION_DATA = 38,
    WORDS_ADDED_IN_GO_1_20 = 2, /* the coverage counters, between the text and the types */
    WORDS_READ = 41,
};

/* A program can embed other Go programs, whose tables no moduledata here points to. */
enum {
    MAX_HEADERS_TRIED = 64
};

static struct cursor find_build_info(const struct image *image)
{
    static const char magic[] = "\xff Go buildinf:\x08\x02";
    uint64_t address;
    struct cursor info = image_section(image, ".go.buildinfo", &address);
    if (info.left || image_has_section(image, ".text"))
        return info;
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    while (count--) {
        struct cursor bytes = image_bytes_at(image, segments[count].address);
        const uint8_t *found =
            bytes.left ? memmem(bytes.at, bytes.left, magic, sizeof magic - 1) : NULL;
        if (found)
            return cursor_from(bytes, (uint64_t)(found - bytes.at));
    }
    return info;
}

/* The release is a string such as "go1.22.5" or "devel go1.27-0a1b2c". */
static unsigned read_version(struct cursor build_info)
{
    cursor_bytes(&build_info, 32);
    struct cursor text = cursor_take(&build_info, cursor_varint(&build_info));
    const uint8_t *found = text.left ? memmem(text.at, text.left, "go1.", 4) : NULL;
    if (!found)
        return 0;
    cursor_bytes(&text, (uint64_t)(found - text.at) + 4);
    unsigned version = 0;
    for (uint8_t c; version < 100 && (c = cursor_u8(&text)) >= '0' && c <= '9';)
        version = version * 10 + (c - '0');
    return version;
}

static bool starts_like_header(uint64_t word)
{
    uint32_t magic = (uint32_t)word, rest = (uint32_t)(word >> 32);
    /* Two zero bytes, the instruction quantum and the pointer size. */
    return (magic == MAGIC_GO_1_18 || magic == MAGIC_GO_1_20) &&
           (rest == 0x08010000 || rest == 0x08040000);
}

static struct cursor through_last_string(struct cursor table)
{
    const uint8_t *last = table.left ? memrchr(table.at, 0, table.left) : NULL;
    return cursor_of(table.at, last ? (size_t)(last - table.at) + 1 : 0);
}

/* Gives the offset of the names, which moduledata repeats as an address. */
static bool read_header(struct go_module *module, struct cursor table, uint64_t *names)
{
    struct cursor header = table;
    uint64_t first = cursor_u64(&header);
    module->before_go_1_20 = (uint32_t)first == MAGIC_GO_1_18;
    module->pc_quantum = (uint8_t)(first >> 48);
    module->function_count = cursor_u64(&header);
    cursor_bytes(&header, 16); /* the file count, and a text address that Go 1.26 leaves out */
    *names = cursor_u64(&header);
    uint64_t units = cursor_u64(&header), files = cursor_u64(&header);
    uint64_t pc_values = cursor_u64(&header), functions = cursor_u64(&header);
    if (!starts_like_header(first) || *names > units || units > files || files > pc_values ||
        pc_values > functions || functions > table.left)
        return false;
    module->names = through_last_string(cursor_slice(table, *names, units - *names));
    module->units = cursor_slice(table, units, files - units);
    module->files = through_last_string(cursor_slice(table, files, pc_values - files));
    module->pc_values = cursor_slice(table, pc_values, functions - pc_values);
    module->functions = cursor_from(table, functions);
    return module->function_count && module->function_count < module->functions.left / 8;
}

static bool read_module_at(struct go_module *module, const struct image *image, uint64_t header)
{
    uint64_t names, address, words[WORDS_READ];
    if (!read_header(module, image_bytes_at(image, header), &names) ||
        !pointers_find_pair(&module->pointers, header, header + names, &address) ||
        !pointers_read(&module->pointers, address, words, WORDS_READ))
        return false;
    module->text = words[WORD_TEXT];
    const uint64_t *later = words + (module->before_go_1_20 ? 0 : WORDS_ADDED_IN_GO_1_20);
    module->types_address = later[WORD_TYPES];
    module->types = image_bytes_at(image, later[WORD_TYPES]);
    module->types.left = LESSER(module->types.left, later[WORD_TYPES_END] - later[WORD_TYPES]);
    module->function_data = image_bytes_at(image, later[WORD_FUNCTION_DATA]);
    return true;
}

/* The system's linker can merge the table into another section. */
static bool search_for_module(struct go_module *module, const struct image *image)
{
    size_t count, tried = 0;
    const struct image_segment *segments = image_segments(image, &count);
    while (count--) {
        uint64_t address = (segments[count].address + 7) & ~(uint64_t)7;
        for (struct cursor bytes = image_bytes_at(image, address); bytes.left; address += 8) {
            if (!starts_like_header(cursor_u64(&bytes)))
                continue;
            if (read_module_at(module, image, address))
                return true;
            if (++tried == MAX_HEADERS_TRIED)
                return false;
        }
    }
    return false;
}

bool go_module_find(struct go_module *module, const struct image *image)
{
    if (image_machine(image) != MACHINE_X86_64 && image_machine(image) != MACHINE_ARM64)
        return false;
    uint64_t header;
    bool has_table = image_section(image, ".gopclntab", &header).left ||
                     image_section(image, ".data.rel.ro.gopclntab", &header).left;
    struct cursor build_info = find_build_info(image);
    if (!has_table && !build_info.left)
        return false;
    *module = (struct go_module){.pointers = pointers_of(image)};
    module->version = read_version(build_info);
    return has_table ? read_module_at(module, image, header) : search_for_module(module, image);
}
