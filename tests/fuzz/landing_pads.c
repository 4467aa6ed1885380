/* Reads the exception tables of an ELF file. Seed it with small C++ programs. */
#include "image/dwarf/landing_pads.h"

#include "tests/fuzz/elf_input.h"

static void read_image(const struct image *image)
{
    struct landing_pads *pads = landing_pads_read(image);
    for (uint64_t pad = 0, size = image_file(image).left; pad < size; pad++)
        if (landing_pads_covers(pads, pad, pad - 1) && !landing_pads_has(pads, pad))
            abort();
    landing_pads_free(pads);
}
