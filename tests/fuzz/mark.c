/* Marks an ELF file, and checks that the copy cannot be marked again. Seed it with small Go
 * programs. */
#include "image/mark/mark.h"

#include "tests/fuzz/elf_input.h"

static void read_image(const struct image *image)
{
    struct marked_copy once, twice;
    struct warnings warnings = {0};
    struct error error;
    if (mark_image(image, &once, &warnings, &error)) {
        struct image *copy =
            image_from_elf("copy", cursor_of(once.file.bytes, once.file.size), &error);
        if (copy && mark_image(copy, &twice, &warnings, &error))
            abort();
        image_close(copy);
        marked_copy_free(&once);
    }
    warnings_free(&warnings);
}
