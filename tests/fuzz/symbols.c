/* Reads the symbols of an ELF file. Seed it with small programs and libraries of each machine. */
#include "image/symbols/symbols.h"

#include "tests/fuzz/elf_input.h"

static void read_image(const struct image *image)
{
    size_t count;
    uint64_t last_end = 0;
    for (const struct symbol *symbol = symbols_all(image, &count); count--; symbol++) {
        if (symbol->start < last_end || symbols_at(image, symbol->end - 1) != symbol)
            abort();
        last_end = symbol->end;
        if (symbol->name)
            free(symbol_readable_name(symbol->name));
    }
}
