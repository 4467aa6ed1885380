#include "image/go/pointers.h"

#include "image/go/program_headers.h"

/* Each candidate costs a pass over the relocations. A real file has one. */
enum {
    MAX_CANDIDATES = 16
};

static struct cursor find_relocations(const struct image *image)
{
    struct cursor file = image_file(image), headers = program_headers_of(file);
    uint64_t address = 0, size = 0;
    Elf64_Phdr header;
    while (program_headers_next(&headers, &header)) {
        if (header.p_type != PT_DYNAMIC)
            continue;
        struct cursor entries = cursor_slice(file, header.p_offset, header.p_filesz);
        for (uint64_t tag; (tag = cursor_u64(&entries)) != DT_NULL;) {
            uint64_t value = cursor_u64(&entries);
            if (tag == DT_RELA)
                address = value;
            else if (tag == DT_RELASZ)
                size = value;
        }
        break;
    }
    return cursor_slice(image_bytes_at(image, address), 0, size);
}

struct pointers pointers_of(const struct image *image)
{
    bool is_arm = image_machine(image) == MACHINE_ARM64;
    return (struct pointers){image, find_relocations(image),
                             is_arm ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE};
}

static bool next_pointer(struct cursor *relocations, uint32_t relative_type, uint64_t *address,
                         uint64_t *value)
{
    while (relocations->left >= sizeof(Elf64_Rela)) {
        *address = cursor_u64(relocations);
        uint64_t info = cursor_u64(relocations);
        *value = cursor_u64(relocations);
        if (ELF64_R_TYPE(info) == relative_type)
            return true;
    }
    return false;
}

bool pointers_read(const struct pointers *pointers, uint64_t address, uint64_t *words, size_t count)
{
    struct cursor bytes = image_bytes_at(pointers->image, address);
    for (size_t i = 0; i < count; i++)
        words[i] = cursor_u64(&bytes);
    struct cursor relocations = pointers->relocations;
    uint64_t at, value;
    while (next_pointer(&relocations, pointers->relative_type, &at, &value))
        if ((at - address) / 8 < count)
            words[(at - address) / 8] = value;
    return !bytes.overrun;
}

static bool find_pair_in_relocations(const struct pointers *pointers, uint64_t first,
                                     uint64_t second, uint64_t *address)
{
    struct cursor relocations = pointers->relocations;
    uint64_t value, pair[2];
    unsigned candidates = 0;
    while (candidates < MAX_CANDIDATES &&
           next_pointer(&relocations, pointers->relative_type, address, &value)) {
        if (value != first)
            continue;
        if (pointers_read(pointers, *address, pair, 2) && pair[1] == second)
            return true;
        candidates++;
    }
    return false;
}

bool pointers_find_pair(const struct pointers *pointers, uint64_t first, uint64_t second,
                        uint64_t *address)
{
    if (find_pair_in_relocations(pointers, first, second, address))
        return true;
    const uint64_t pair[] = {first, second};
    size_t count;
    const struct image_segment *segments = image_segments(pointers->image, &count);
    while (count--) { /* data comes last */
        struct cursor bytes = image_bytes_at(pointers->image, segments[count].address);
        const uint8_t *found = bytes.left && !segments[count].executable
                                   ? memmem(bytes.at, bytes.left, pair, sizeof pair)
                                   : NULL;
        if (found) {
            *address = segments[count].address + (uint64_t)(found - bytes.at);
            return true;
        }
    }
    return false;
}
