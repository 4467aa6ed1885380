#include "image/mark/build_ids.h"

#include <zlib.h>

enum {
    NT_GO_BUILD_ID = 4,
    NEW_ID_SIZE = 20,
    OWNER_SIZE = 4,
};

/* An ID need only differ between files; it proves nothing. So it is a stream of bytes (SplitMix64)
 * that grows from two checksums. */
static uint8_t next_byte(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return (uint8_t)(value >> 56);
}

static void renew_gnu_id(uint8_t *id, size_t size, uint64_t *state)
{
    for (size_t i = 0; i < size; i++)
        id[i] = next_byte(state);
}

/* Go's is text, in parts between slashes. */
static void renew_go_id(uint8_t *id, size_t size, uint64_t *state)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for (size_t i = 0; i < size; i++)
        if (id[i] && id[i] != '/')
            id[i] = (uint8_t)digits[next_byte(state) % 64];
}

/* Returns whether the section has a GNU build ID. */
static bool renew_section(struct elf_copy *copy, const Elf64_Shdr *section, uint64_t *state)
{
    struct cursor notes = cursor_slice(cursor_of(copy->file.bytes, copy->file.size),
                                       section->sh_offset, section->sh_size);
    bool has_gnu_id = false;
    while (notes.left) {
        uint64_t owner_size = cursor_u32(&notes), size = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        const uint8_t *owner = cursor_bytes(&notes, owner_size + -owner_size % 4);
        uint8_t *id = (uint8_t *)cursor_bytes(&notes, size);
        cursor_bytes(&notes, -size % 4);
        if (!id || !size || owner_size != OWNER_SIZE)
            continue;
        if (type == NT_GNU_BUILD_ID && memcmp(owner, "GNU", OWNER_SIZE) == 0) {
            renew_gnu_id(id, size, state);
            has_gnu_id = true;
        } else if (type == NT_GO_BUILD_ID && memcmp(owner, "Go\0", OWNER_SIZE) == 0) {
            renew_go_id(id, size, state);
        }
    }
    return has_gnu_id;
}

static void add_gnu_id(struct elf_copy *copy, uint64_t *state)
{
    struct buffer note = {0};
    buffer_u32(&note, OWNER_SIZE);
    buffer_u32(&note, NEW_ID_SIZE);
    buffer_u32(&note, NT_GNU_BUILD_ID);
    buffer_append(&note, "GNU", OWNER_SIZE);
    for (size_t i = 0; i < NEW_ID_SIZE; i++)
        buffer_u8(&note, next_byte(state));
    elf_copy_add_note(copy, ".note.gnu.build-id", &note);
    buffer_free(&note);
}

void build_ids_renew(struct elf_copy *copy)
{
    uint64_t state = (uint64_t)crc32_z(0, copy->file.bytes, copy->file.size) << 32 |
                     adler32_z(1, copy->file.bytes, copy->file.size);
    bool has_gnu_id = false;
    VECTOR_EACH (section, &copy->sections)
        if (section->sh_type == SHT_NOTE)
            has_gnu_id |= renew_section(copy, section, &state);
    if (!has_gnu_id)
        add_gnu_id(copy, &state);
}
