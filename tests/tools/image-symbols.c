/* usage: image-symbols ELF [ADDRESS...]
 * Prints each symbol as START END NAME [OWNER'S START]; or, as `addr2line -fi` does, the frames at
 * each address. Debug files are searched for as they are for a recording. */
#include "base/memory.h"
#include "image/search/code_files.h"
#include "image/source.h"
#include "image/symbols/symbols.h"

#include <inttypes.h>
#include <stdio.h>

static void print_symbols(const struct image *image)
{
    size_t count;
    for (const struct symbol *symbol = symbols_all(image, &count); count--; symbol++) {
        char *name = symbol_readable_name(symbol->name ? symbol->name : "-");
        printf("%" PRIx64 " %" PRIx64 " %s", symbol->start, symbol->end, name);
        free(name);
        if (symbol->owner)
            printf(" %" PRIx64, symbol->owner->start);
        printf("\n");
    }
}

static void print_frames(const struct image *image, uint64_t address)
{
    struct source_frame frames[32];
    size_t count = source_frames_at(image, address, frames, COUNT_OF(frames));
    for (size_t i = 0; i < count; i++)
        printf("%s\n%s:%u\n", frames[i].function, frames[i].file, frames[i].line);
}

int main(int argc, char **argv)
{
    struct error error = {.message = "name an ELF file"};
    struct image *image = argc > 1 ? image_open(argv[1], &error) : NULL;
    if (!image) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    struct code_files *files = code_files_new(getenv("SYMFS"));
    code_files_adopt(files, image);
    if (argc == 2)
        print_symbols(image);
    for (int i = 2; i < argc; i++)
        print_frames(image, strtoull(argv[i], NULL, 16));
    code_files_free(files);
    return 0;
}
