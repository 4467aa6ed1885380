/* Marks an ELF file. Seed it with small Go programs. */
#include "capture/mark/mark.h"

#include "tests/fuzz/elf_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static bool mark(const uint8_t *bytes, size_t size, struct marked_copy *marked)
{
    struct image *image = elf_input_open(bytes, size);
    struct warnings warnings = {0};
    struct error error;
    bool done = image && mark_image(image, marked, &warnings, &error);
    warnings_free(&warnings);
    image_close(image);
    return done;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct marked_copy once, twice;
    if (!mark(bytes, size, &once))
        return 0;
    if (mark(once.file.bytes, once.file.size, &twice))
        abort();
    buffer_free(&once.file);
    return 0;
}
