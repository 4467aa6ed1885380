/* The part of a harness that takes an ELF file: the harness itself defines read_image. */
#ifndef TESTS_FUZZ_ELF_INPUT_H
#define TESTS_FUZZ_ELF_INPUT_H

#include "base/memory.h"
#include "image/image.h"

#include <elf.h>

enum {
    MUTATED_BYTES = 64,
};

static void read_image(const struct image *image);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct error error;
    struct image *image = image_from_elf("input", cursor_of(bytes, size), &error);
    if (image)
        read_image(image);
    image_close(image);
    return 0;
}

/* A section of a 64-bit file, or one of its tables of headers. Empty if that is not there. */
static struct cursor choose_part(struct cursor file, unsigned *seed)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (file.left < sizeof header || file.at[EI_CLASS] != ELFCLASS64)
        return (struct cursor){0};
    memcpy(&header, file.at, sizeof header);
    struct cursor sections = cursor_slice(file, header.e_shoff, header.e_shnum * sizeof section);
    size_t choice = (size_t)rand_r(seed) % (header.e_shnum + 3U);
    if (choice == header.e_shnum)
        return cursor_slice(file, 0, sizeof header + header.e_phnum * sizeof(Elf64_Phdr));
    if (choice > header.e_shnum || !sections.left)
        return sections;
    memcpy(&section, sections.at + choice * sizeof section, sizeof section);
    return cursor_slice(file, section.sh_offset, section.sh_size);
}

/* A change of length shifts every offset, and most bytes of a program are never read. So this
 * changes a few in place, in any part alike, and favours the part's start, where its header is. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    struct cursor part = choose_part(cursor_of(bytes, size), &seed);
    if (!part.left)
        return LLVMFuzzerMutate(bytes, size, capacity);
    size_t reach = part.left >> rand_r(&seed) % 2 * (rand_r(&seed) % 16);
    size_t skip = reach ? (size_t)rand_r(&seed) % reach : 0;
    size_t length = LESSER(part.left - skip, MUTATED_BYTES);
    LLVMFuzzerMutate(bytes + (part.at - bytes) + skip, length, length);
    return size;
}

#endif
