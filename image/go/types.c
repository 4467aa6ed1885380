#include "image/go/types.h"

/* Offsets in a type descriptor. */
enum {
    TYPE_FLAGS = 20,
    TYPE_KIND = 23,
    TYPE_NAME = 40,
    STRUCT_FIELDS = 56,
    STRUCT_DESCRIPTOR_SIZE = 80,
};

enum {
    FLAG_EXTRA_STAR = 2, /* its name is that of the pointer to it */
    KIND_MASK = 31,
    KIND_STRUCT = 25,
    MAX_FIELDS = 256,
    MAX_CANDIDATES = 16,
    STACKGUARD0_OFFSET = 16, /* fixed: every function's prologue reads it */
};

enum field_word {
    FIELD_NAME,
    FIELD_TYPE,
    FIELD_OFFSET,
    FIELD_WORDS,
};

/* A name is a byte of flags, a length and the text. */
static bool name_is(struct cursor name, const char *wanted)
{
    cursor_u8(&name);
    size_t length = strlen(wanted);
    const uint8_t *text = cursor_varint(&name) == length ? cursor_bytes(&name, length) : NULL;
    return text && memcmp(text, wanted, length) == 0;
}

static bool describes_g(const struct go_module *module, uint64_t offset)
{
    struct cursor kind = cursor_from(module->types, offset + TYPE_KIND);
    if ((cursor_u8(&kind) & KIND_MASK) != KIND_STRUCT)
        return false;
    struct cursor name = cursor_from(module->types, offset + TYPE_NAME);
    /* A type shares its name with the pointer to it. */
    return name_is(cursor_from(module->types, cursor_u32(&name)), "*runtime.g");
}

/* Returns how many fields there are; 0 if they do not start as the runtime's do. */
static size_t read_fields(const struct go_module *module, uint64_t descriptor,
                          uint64_t fields[][FIELD_WORDS])
{
    const struct pointers *pointers = &module->pointers;
    uint64_t slice[2];
    if (!pointers_read(pointers, descriptor + STRUCT_FIELDS, slice, 2) || slice[1] < 2 ||
        slice[1] > MAX_FIELDS ||
        !pointers_read(pointers, slice[0], (uint64_t *)fields, slice[1] * FIELD_WORDS) ||
        !name_is(image_bytes_at(pointers->image, fields[0][FIELD_NAME]), "stack") ||
        !name_is(image_bytes_at(pointers->image, fields[1][FIELD_NAME]), "stackguard0"))
        return 0;
    /* Go 1.18 keeps a flag in the lowest bit. */
    if (fields[1][FIELD_OFFSET] == STACKGUARD0_OFFSET << 1)
        for (size_t i = 0; i < slice[1]; i++)
            fields[i][FIELD_OFFSET] >>= 1;
    return fields[1][FIELD_OFFSET] == STACKGUARD0_OFFSET ? slice[1] : 0;
}

static size_t find_fields(const struct go_module *module, uint64_t fields[][FIELD_WORDS])
{
    size_t count = 0, candidates = 0;
    for (uint64_t offset = 0; offset + STRUCT_DESCRIPTOR_SIZE <= module->types.left; offset += 8) {
        if (!describes_g(module, offset))
            continue;
        count = read_fields(module, module->types_address + offset, fields);
        if (count || ++candidates == MAX_CANDIDATES)
            break;
    }
    return count;
}

bool go_types_g_field(const struct go_module *module, const char *field, uint64_t *offset,
                      uint64_t *size)
{
    const struct image *image = module->pointers.image;
    uint64_t fields[MAX_FIELDS][FIELD_WORDS];
    size_t count = find_fields(module, fields);
    for (size_t i = 0; i < count; i++) {
        if (!name_is(image_bytes_at(image, fields[i][FIELD_NAME]), field))
            continue;
        struct cursor type = image_bytes_at(image, fields[i][FIELD_TYPE]);
        *offset = fields[i][FIELD_OFFSET];
        *size = cursor_u64(&type);
        return !type.overrun;
    }
    return false;
}

bool go_types_describe(const struct go_module *module, uint64_t address, struct cursor *name,
                       uint64_t *size)
{
    struct cursor type = cursor_from(module->types, address - module->types_address);
    struct cursor flags = cursor_from(type, TYPE_FLAGS), offset = cursor_from(type, TYPE_NAME);
    struct cursor text = cursor_from(module->types, cursor_u32(&offset));
    *size = cursor_u64(&type);
    cursor_u8(&text);
    *name = cursor_take(&text, cursor_varint(&text));
    if (cursor_u8(&flags) & FLAG_EXTRA_STAR)
        cursor_u8(name);
    return !offset.overrun && !text.overrun && name->left;
}
