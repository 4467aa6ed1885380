/* Reads the exception tables of an ELF file. Seed it with small C++ programs. */
#include "image/landing_pads.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct error error;
    struct image *image = image_from_elf("input", cursor_of(bytes, size), &error);
    if (!image)
        return 0;
    struct landing_pads *pads = landing_pads_read(image);
    for (uint64_t pad = 0; pad < size; pad++)
        if (landing_pads_covers(pads, pad, pad - 1) && !landing_pads_has(pads, pad))
            abort();
    landing_pads_free(pads);
    image_close(image);
    return 0;
}
