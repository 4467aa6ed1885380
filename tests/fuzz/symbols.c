/* Reads the symbols of an ELF file. Seed it with small programs and libraries of each machine. */
#include "image/symbols.h"
#include "base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct error error;
    struct image *image = image_from_elf("input", cursor_of(bytes, size), &error);
    if (!image)
        return 0;
    size_t count;
    uint64_t last_end = 0;
    for (const struct symbol *symbol = symbols_all(image, &count); count--; symbol++) {
        if (symbol->start < last_end || symbols_at(image, symbol->end - 1) != symbol)
            abort();
        last_end = symbol->end;
        if (symbol->name)
            free(symbol_readable_name(symbol->name));
    }
    image_close(image);
    return 0;
}
